"""A literal path on disk or S3. Nothing here expands wildcards or holds credentials."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import fsspec

from bgs import internals
from bgs.errors import UsageError

S3 = "s3://"
S3_OPTIONS: dict[str, Any] = {
    "use_listings_cache": False,  # the cache hides other writers' objects
    "default_block_size": 8 << 20,
    "max_concurrency": 1,  # or each read first asks for the object's size
    # Botocore would rewrite `max_attempts` in place, and options that change make a second client.
    "config_kwargs": {"retries": {"mode": "standard", "total_max_attempts": 4}},
}
# Options of s3fs, and the environment variables that list the buckets to which each applies.
BUCKET_OPTIONS = {"anon": "BGS_S3_ANONYMOUS", "requester_pays": "BGS_S3_REQUESTER_PAYS"}
# Not every folder above OUT may be opened, and not every file system can sync one.
_UNSYNCABLE_FOLDER = {errno.EACCES, errno.EPERM, errno.EINVAL, errno.EROFS, errno.ENOTSUP}


class Entry(NamedTuple):
    """A file found under a folder. `version` changes when the file does."""

    name: str
    size: int
    version: str


@dataclass(frozen=True, order=True)
class Location:
    """A file or folder, by its absolute path or s3:// URL."""

    url: str

    @classmethod
    def parse(cls, text: str | os.PathLike[str]) -> Location:
        """The location that a user's path or URL names."""
        text = os.fspath(text)
        if text.lower().startswith(S3):
            path = text[len(S3) :].strip("/")
            if "@" in path.partition("/")[0] or not path:
                raise UsageError("an S3 address is s3://BUCKET/PREFIX, with keys in the AWS_* variables")
            return cls(S3 + path)
        scheme, found, _ = text.partition("://")
        if found and scheme.isalnum():
            raise UsageError(f"{scheme}:// addresses are not supported: give a path or s3://BUCKET/PREFIX")
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.url.rstrip('/')}/{name}") if name else self

    @property
    def remote(self) -> bool:
        """Whether it is on S3."""
        return self.url.startswith(S3)

    @property
    def path(self) -> str:
        """The path as `fs` takes it."""
        return self.url.removeprefix(S3)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        """The folder that holds it."""
        return Location(self.url.rpartition("/")[0] or "/")

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        """Its file system. Like keys, the way into a bucket comes from this process's environment."""
        if not self.remote:
            return fsspec.filesystem("file")
        bucket = self.path.partition("/")[0]
        access = {
            option: True
            for option, variable in BUCKET_OPTIONS.items()
            if bucket in os.environ.get(variable, "").replace(",", " ").split()
        }
        return fsspec.filesystem("s3", **S3_OPTIONS, **access)

    def exists(self) -> bool:
        """Whether a file or a folder is there."""
        return bool(self.fs.exists(self.path))

    def is_file(self) -> bool:
        """Whether a file is there."""
        return bool(self.fs.isfile(self.path))

    def ping(self) -> None:
        """Raise what the storage raises, unless it can say what is in this folder, or that it will not."""
        if self.remote:
            bucket, _, prefix = f"{self.path}/".partition("/")
            internals.list_s3_objects(self.fs, Bucket=bucket, Prefix=prefix, MaxKeys=1)
            return
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(self.path) as items:
            next(items, None)

    def open(self, block_size: int | None = None) -> IO[bytes]:
        """The file, open for reading. On S3 it reads `block_size` ahead."""
        return self.fs.open(self.path, "rb", block_size) if self.remote else open(self.path, "rb")

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        """The file's bytes, or a slice of them."""
        return self.fs.cat_file(self.path, start=start, end=stop)

    def write(
        self, data: bytes, *, exclusive: bool = False, durable: bool = False, parents: bool = True
    ) -> None:
        """Store `data` so that readers see the whole of it or none.

        `exclusive` raises FileExistsError if the file is there with other content. `durable` returns only
        once the file would survive a power cut. Without `parents`, a missing folder on disk is an error.
        """
        try:
            if self.remote:
                self.fs.pipe_file(self.path, data, mode="create" if exclusive else "overwrite")
            else:
                _write_disk(Path(self.path), data, exclusive, durable, parents)
        except OSError:
            # A request that landed but lost its answer is sent again, and then collides with itself.
            if not exclusive or not self.is_file():
                raise
            if self.read() != data:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self.url) from None
        if durable and not self.remote:
            _sync_folders(Path(self.path).parents)

    def sync(self) -> None:
        """Make this file, or this folder with all below it, survive a power cut. On S3 it already does."""
        if not self.remote:
            _sync_tree(Path(self.path))
            _sync_folders(Path(self.path).parents)

    def children(self) -> list[str]:
        """Names directly inside this folder, sorted; none if it is missing."""
        try:
            if not self.remote:
                return sorted(os.listdir(self.path))
            inside = _list_s3(self.fs, f"{self.path}/", Delimiter="/")
            return sorted({entry.name.removesuffix("/") for entry in inside} - {""})
        except (FileNotFoundError, NotADirectoryError):
            return []

    def entry(self) -> Entry:
        """This file's own name, size and version."""
        if self.remote:
            return _s3_entry(self.name, self.fs.info(self.path))
        return _disk_entry(self.name, os.stat(self.path))

    def walk(
        self, *, marker: str | None = None, unlistable: Callable[[str], None] | None = None
    ) -> Iterator[Entry]:
        """Every file below this folder, named relative to it. All that is below one folder comes together.

        The caller has no use for a folder that holds a file called `marker`, so only that file is sure to
        come from it. A sub-folder that cannot be listed is named to `unlistable`; without one, it raises.
        """
        if self.remote:
            return (entry for entry in _list_s3(self.fs, f"{self.path}/") if entry.name[-1:] not in "/")
        return _walk_disk(self.path, "", frozenset(), marker, unlistable)

    def remove(self) -> None:
        """Delete this file, or this folder with all that is in it."""
        with suppress(FileNotFoundError):
            if self.remote:
                _remove_s3(self.fs, self.path)
            elif os.path.isdir(self.path):
                shutil.rmtree(self.path)
            else:
                os.unlink(self.path)


def _write_disk(target: Path, data: bytes, exclusive: bool, durable: bool, parents: bool) -> None:
    if parents:
        target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_char_device() or target.is_fifo():
        target.write_bytes(data)  # such as /dev/stdout, which a rename would replace
        return
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        if durable:
            _fsync(partial)
        (_claim if exclusive else os.replace)(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        partial.unlink(missing_ok=True)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        os.close(descriptor)


def _sync_tree(path: Path) -> None:
    if not path.is_dir():
        _fsync(path)
        return
    for child in path.iterdir():
        with suppress(FileNotFoundError):  # another writer's partial file
            _sync_tree(child)
    _sync_folders([path])


def _sync_folders(folders: Iterable[Path]) -> None:
    """Callers give every folder above a file, since another writer may have just made any of them."""
    for folder in folders:
        try:
            _fsync(folder)
        except OSError as error:
            if error.errno not in _UNSYNCABLE_FOLDER:
                raise


def _claim(partial: Path, target: Path) -> None:
    try:
        os.link(partial, target)
    except OSError:  # exFAT and many network shares have no links; a clash is raised again here
        target.touch(exist_ok=False)
        os.replace(partial, target)


def _s3_entry(name: str, info: dict[str, Any]) -> Entry:
    return Entry(name, info["size"], info.get("ETag", ""))


def _disk_entry(name: str, status: os.stat_result) -> Entry:
    # The change time too: a file that becomes readable gets another look.
    return Entry(name, status.st_size, str(max(status.st_mtime_ns, status.st_ctime_ns)))


def _list_s3(fs: Any, start: str, **query: str) -> Iterator[Entry]:
    """The objects whose paths begin with `start`, named by the rest. With a Delimiter, folders too.

    Page by page: s3fs's own listings hold every object at once, and ask again about what is missing.
    """
    bucket, _, prefix = start.partition("/")
    while True:
        page = internals.list_s3_objects(fs, Bucket=bucket, Prefix=prefix, **query)
        for item in page.get("Contents", ()):
            yield Entry(item["Key"][len(prefix) :], item["Size"], item.get("ETag", ""))
        for item in page.get("CommonPrefixes", ()):
            yield Entry(item["Prefix"][len(prefix) :], 0, "")
        if not page.get("IsTruncated"):
            return
        query["ContinuationToken"] = page["NextContinuationToken"]


def _remove_s3(fs: Any, path: str) -> None:
    endings = {entry.name for entry in _list_s3(fs, path, Delimiter="/")} if "/" in path else {"/"}
    for entry in list(_list_s3(fs, f"{path}/")) if "/" in endings else ():
        fs.rm_file(f"{path}/{entry.name}")
    if "" in endings:
        fs.rm_file(path)


def _walk_disk(
    folder: str,
    prefix: str,
    ancestors: frozenset[tuple[int, int]],
    marker: str | None,
    unlistable: Callable[[str], None] | None,
) -> Iterator[Entry]:
    try:
        status = os.stat(folder)
        identity = status.st_dev, status.st_ino
        if status.st_ino and identity in ancestors:  # a link that leads back up
            return
        if marker and os.path.isfile(f"{folder}/{marker}"):
            yield _disk_entry(prefix + marker, os.stat(f"{folder}/{marker}"))
            return
        with os.scandir(folder) as items:
            for item in items:
                name = prefix + item.name
                try:
                    status = item.stat()
                except OSError as error:
                    # Footage that is out of reach must still be reported; a file just deleted need not.
                    if item.is_dir(follow_symlinks=False):
                        yield from _walk_disk(item.path, f"{name}/", ancestors, marker, unlistable)
                    elif item.is_symlink() or not isinstance(error, FileNotFoundError):
                        yield Entry(name, 0, "")
                    continue
                if stat.S_ISDIR(status.st_mode):
                    yield from _walk_disk(item.path, f"{name}/", ancestors | {identity}, marker, unlistable)
                elif stat.S_ISREG(status.st_mode):  # opening a pipe would block for ever
                    yield _disk_entry(name, status)
    except OSError as error:
        if prefix and isinstance(error, FileNotFoundError):  # deleted since its parent was listed
            return
        if not (prefix and unlistable):
            raise
        unlistable(prefix[:-1])
