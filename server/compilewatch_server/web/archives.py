"""Packs files for download."""

import gzip
import io
import tarfile
from datetime import datetime

from fastapi import Response


def tar_response(members: dict[str, bytes], made_at: datetime) -> Response:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(made_at.timestamp())
            tar.addfile(member, io.BytesIO(content))
    return Response(gzip.compress(packed.getvalue(), mtime=0), media_type="application/gzip")
