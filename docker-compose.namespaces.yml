# docker compose -f docker-compose.yml -f docker-compose.namespaces.yml up --build
#
# Lets workers give each run its own loopback, Unix sockets and shared memory. Without them, bugs that need
# DataLoader workers, multiprocessing or gloo are skipped. The price is Docker's seccomp and AppArmor profiles
# around the workers; compilewatch's sandbox around each run stays. docs/reference/containers.md has the rest.

x-namespaces: &namespaces
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

services:
  worker: *namespaces
  worker-cuda: *namespaces
