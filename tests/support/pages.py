"""Reading a page without a browser."""

from bs4 import BeautifulSoup


def read(client, path, status=200):
    response = client.get(path.partition("#")[0])
    assert response.status_code == status, path
    return BeautifulSoup(response.text, "html.parser")


def words(element):
    return " ".join(element.get_text().split())


def texts(page, selector):
    return [words(element) for element in page.select(selector)]
