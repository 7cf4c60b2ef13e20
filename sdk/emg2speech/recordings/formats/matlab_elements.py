"""Check the elements of a version 5 .mat file. SciPy trusts their types, and crashes on a bad one."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from emg2speech.recordings import limits

_HEADER_BYTES = 128
_TAG_BYTES = 8
_BLOCK_BYTES = 1 << 14  # zlib can make a thousand times as much of it.
# The types of elements.
_MATRIX = 14
_COMPRESSED = 15
_VALUES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
# By class, the elements of an array of values: its flags, its shape, its name, any indices, and its values.
_ELEMENTS_OF = {4: 4, 5: 6, **dict.fromkeys(range(6, 16), 4)}
_COMPLEX_FLAG = 0x800


class _Element(NamedTuple):
    kind: int
    start: int  # Of its content.
    size: int


def checked(file: BinaryIO, name: str) -> BinaryIO:
    """The file, or a copy with nothing compressed, so that SciPy need not decompress it again."""
    header = file.read(_HEADER_BYTES)
    tag = struct.Struct(">II" if header.endswith(b"MI") else "<II")
    variables = _variables(file, tag)
    if any(variable.kind == _COMPRESSED for variable in variables):
        file = _decompressed(file, tag, variables, name)
        variables = _variables(file, tag)
    for variable in variables:
        _check_array(file, tag, variable)
    file.seek(0)
    return file


def _variables(file: BinaryIO, tag: struct.Struct) -> list[_Element]:
    variables = []
    file.seek(_HEADER_BYTES)
    while len(head := file.read(_TAG_BYTES)) == _TAG_BYTES:
        kind, size = tag.unpack(head)
        if kind not in (_MATRIX, _COMPRESSED):
            raise _unexpected(kind)
        variables.append(_Element(kind, file.tell(), size))
        file.seek(size, io.SEEK_CUR)
    return variables


def _decompressed(file: BinaryIO, tag: struct.Struct, variables: list[_Element], name: str) -> BinaryIO:
    sizes = [_TAG_BYTES + _plain_size(file, tag, variable) for variable in variables]
    limits.check_bytes(sum(sizes), name)
    file.seek(0)
    out = io.BytesIO()
    out.write(file.read(_HEADER_BYTES))
    for variable, size in zip(variables, sizes, strict=True):
        end = out.tell() + size
        for block in _plain_blocks(file, variable):
            out.write(block)
            if out.tell() > end:
                break
        if out.tell() != end:
            raise ValueError("a variable is not of the size that it states")
    return out


def _plain_blocks(file: BinaryIO, variable: _Element) -> Iterator[bytes]:
    """Its tag and its content."""
    if variable.kind != _COMPRESSED:
        file.seek(variable.start - _TAG_BYTES)
        yield file.read(_TAG_BYTES + variable.size)
        return
    file.seek(variable.start)
    stream = zlib.decompressobj()
    for done in range(0, variable.size, _BLOCK_BYTES):
        yield stream.decompress(file.read(min(_BLOCK_BYTES, variable.size - done)))


def _plain_size(file: BinaryIO, tag: struct.Struct, variable: _Element) -> int:
    if variable.kind != _COMPRESSED:
        return variable.size
    file.seek(variable.start)
    size: int = tag.unpack(zlib.decompressobj().decompress(file.read(min(variable.size, 1024)), _TAG_BYTES))[1]
    return size


def _check_array(file: BinaryIO, tag: struct.Struct, array: _Element) -> None:
    """Only a cell, a struct or an object holds other arrays."""
    if array.kind != _MATRIX:
        raise _unexpected(array.kind)
    elements = _elements_in(file, tag, array)
    if not elements:
        return
    if elements[0].size != _TAG_BYTES:
        raise ValueError("an array lacks its flags")
    file.seek(elements[0].start)
    flags, _ = tag.unpack(file.read(_TAG_BYTES))
    expected = _ELEMENTS_OF.get(flags & 0xFF)
    if expected and len(elements) != expected + bool(flags & _COMPLEX_FLAG):
        raise ValueError("an array has other parts than its flags state")
    if expected and elements[1].size < _TAG_BYTES:
        raise ValueError("an array lacks its shape")
    for element in elements:
        if element.kind in _VALUES:
            continue
        if expected:
            raise _unexpected(element.kind)
        _check_array(file, tag, element)


def _elements_in(file: BinaryIO, tag: struct.Struct, array: _Element) -> list[_Element]:
    elements = []
    position = array.start
    while position + _TAG_BYTES <= array.start + array.size:
        file.seek(position)
        kind, size = tag.unpack(file.read(_TAG_BYTES))
        position += _TAG_BYTES
        if kind >> 16:  # A small element has its size and its content in its tag.
            kind &= 0xFFFF
            size = 0
        elements.append(_Element(kind, position, size))
        position += size + -size % _TAG_BYTES
    return elements


def _unexpected(kind: int) -> ValueError:
    return ValueError(f"it has an element of type {kind} where none can be")
