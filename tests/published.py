"""Videos in the forms in which datasets are published: frames, split archives and Parquet."""

import io

from PIL import Image
from videos import picture


def image(number, extension="jpg", size=(192, 128), mode="RGB", **options):
    file, kind = io.BytesIO(), {"jpg": "JPEG"}.get(extension, extension)
    Image.fromarray(picture(number, size)).convert(mode).save(file, kind, quality=95, **options)
    return file.getvalue()


def images(pattern, numbers, first=0):
    """Return files by their names, such as `a/{:05}.jpg`. Each shows `first` plus its number."""
    return {pattern.format(n): image(first + n, pattern.rpartition(".")[2]) for n in numbers}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def in_parts(data, names, size=None):
    """Return bytes as files of these names, which but for the last have `size` bytes each."""
    size = size or len(data) // len(names)
    starts = [n * size for n in range(len(names))]
    return {
        name: data[start : start + size if name != names[-1] else None]
        for name, start in zip(names, starts, strict=True)
    }


def parquet(columns, **options):
    import pyarrow.parquet

    sink = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), sink, **options)
    return sink.getvalue()
