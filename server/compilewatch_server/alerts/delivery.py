from compilewatch_server.service import Service


def start(service: Service) -> None:
    pass


def drain(service: Service) -> None:
    pass
