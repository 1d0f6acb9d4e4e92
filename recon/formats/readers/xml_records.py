"""XML as a stream of small records that know their line, within limits."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from recon.model.errors import IncompleteError

# ISO 20022 messages nest about 15 deep, and their longest text has 2,048 characters.
MAX_DEPTH = 64
MAX_TEXT_BYTES = 1 << 20
MAX_REPEATS_KEPT = 32
_BLOCK_BYTES = 64 * 1024


@dataclass(slots=True)
class Record:
    name: str
    line: int
    values: dict[str, str] = field(default_factory=dict)
    """By path from the record. An attribute is `Path@Name`."""
    repeated: dict[str, list[str]] = field(default_factory=dict)
    """The first values of each path that has several. The last is in `values`."""

    def every(self, path: str) -> list[str]:
        return [*self.repeated.get(path, ()), self.values[path]] if path in self.values else []

    def only(self, path: str) -> str | None:
        """The value, unless there are several."""
        return None if path in self.repeated else self.values.get(path)

    def required(self, *paths: str) -> str:
        """The value at the first of these paths that has exactly one."""
        for path in paths:
            if value := self.only(path):
                return value
        raise IncompleteError(f"this {self.name} must have one {paths[0]}", self.line)


@dataclass(slots=True)
class _Node:
    children: dict[str, "_Node"] = field(default_factory=dict)
    record: str | None = None
    path: str | None = None

    def at(self, path: str) -> "_Node":
        node = self
        for name in path.split("/"):
            node = node.children.setdefault(name, _Node())
        return node


def read(path: Path, wanted: Mapping[str, Iterable[str]]) -> Iterator[Record]:
    """Each record as it ends. `wanted` has the records' paths, and those of their values, in local names."""
    root = _Node()
    for record_path, value_paths in wanted.items():
        record = root.at(record_path)
        record.record = record_path.rpartition("/")[2]
        for value_path in value_paths:
            record.at(value_path).path = value_path
    reader = _Reader(root)
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield from reader.feed(block)
    yield from reader.feed(b"")


class _Reader:
    def __init__(self, root: _Node) -> None:
        self.nodes, self.unwanted = [root], _Node()
        self.open: list[Record] = []
        self.ended: list[Record] = []
        self.text: list[str] = []
        self.fed_bytes = 0
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self.text.append
        self.parser.StartDoctypeDeclHandler = self._refuse_doctype

    def feed(self, block: bytes) -> list[Record]:
        """An empty block ends the file."""
        try:
            self.parser.Parse(block, not block)
        except expat.ExpatError as error:
            cause = f"the XML is broken ({expat.ErrorString(error.code)})"
            cut = "the XML ends early; it is cut, so fetch it again"
            raise IncompleteError(cause if block else cut, error.lineno) from error
        except (LookupError, ValueError) as error:
            raise IncompleteError(f"its encoding cannot be read ({error}); save it as UTF-8", 1) from error
        self.fed_bytes += len(block)
        unparsed_bytes = self.fed_bytes - self.parser.CurrentByteIndex
        if max(unparsed_bytes, sum(map(len, self.text))) > MAX_TEXT_BYTES:
            raise self._refusal(f"a text, tag or comment may take at most {MAX_TEXT_BYTES >> 20} MiB")
        ended, self.ended = self.ended, []
        return ended

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        nodes = self.nodes
        if len(nodes) > MAX_DEPTH:
            raise self._refusal(f"elements may nest at most {MAX_DEPTH} deep")
        node = nodes[-1].children.get(name.rpartition(":")[2] if ":" in name else name, self.unwanted)
        nodes.append(node)
        self.text.clear()
        if node.record:
            self.open.append(Record(node.record, self.parser.CurrentLineNumber))
        elif attributes and node.path:
            for key, value in attributes.items():
                self.open[-1].values[f"{node.path}@{key}"] = value

    def _end(self, _name: str) -> None:
        node = self.nodes.pop()
        if node.path:
            record = self.open[-1]
            if node.path in record.values:
                earlier = record.repeated.setdefault(node.path, [])
                if len(earlier) < MAX_REPEATS_KEPT:
                    earlier.append(record.values[node.path])
            record.values[node.path] = "".join(self.text).strip()
        elif node.record:
            self.ended.append(self.open.pop())

    def _refuse_doctype(self, *_declaration: object) -> None:
        raise self._refusal("a DOCTYPE is not allowed, as its entities could expand without end")

    def _refusal(self, cause: str) -> IncompleteError:
        return IncompleteError(cause, self.parser.CurrentLineNumber)
