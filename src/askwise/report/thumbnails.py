"""Molecules and images as small pictures that a page can hold."""

import base64
import io

import polars as pl

from askwise.data.columns import Column
from askwise.features.kinds.catalogue import read_column


def data_address(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def thumbnails(column: Column, cells: pl.Series, side: int) -> list[str] | None:
    """Return an address for each cell, empty where it cannot be read; or None if the column has no pictures."""
    if column.kind not in ("smiles", "image"):
        return None
    return [(_molecule if column.kind == "smiles" else _image)(cell, side) for cell in read_column(column, cells)]


def _molecule(smiles: str, side: int) -> str:
    from rdkit import Chem, rdBase
    from rdkit.Chem.Draw import rdMolDraw2D

    with rdBase.BlockLogs():
        if (molecule := Chem.MolFromSmiles(smiles)) is None:
            return ""
        drawing = rdMolDraw2D.MolDraw2DSVG(side * 3 // 2, side * 3 // 4)
        rdMolDraw2D.PrepareAndDrawMolecule(drawing, molecule)
        drawing.FinishDrawing()
    return data_address(drawing.GetDrawingText().encode(), "svg+xml")


def _image(path: str, side: int) -> str:
    from askwise.features.describers.pretrained import open_picture

    if (picture := open_picture(path)) is None:
        return ""
    picture.thumbnail((side, side))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return data_address(buffer.getvalue(), "jpeg")
