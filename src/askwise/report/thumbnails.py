"""Molecules and images as small pictures that a page can hold."""

import base64
import io

import polars as pl

from askwise.data.columns import Column
from askwise.features.kinds.catalogue import read_column
from askwise.features.kinds.smiles import STRUCTURES


def data_address(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def thumbnails(column: Column, cells: pl.Series, side: int) -> list[str] | None:
    """Return an address for each cell, empty where it cannot be read; or None if the column has no pictures."""
    if column.kind not in (*STRUCTURES, "image"):
        return None
    return [(_image if column.kind == "image" else _structure)(cell, side) for cell in read_column(column, cells)]


def _structure(smiles: str, side: int) -> str:
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdChemReactions
    from rdkit.Chem.Draw import rdMolDraw2D

    from askwise.features.describers.structures import read_reaction

    with rdBase.BlockLogs():
        if smiles.isascii() and (molecule := Chem.MolFromSmiles(smiles)) is not None:
            drawing = rdMolDraw2D.MolDraw2DSVG(side * 3 // 2, side * 3 // 4)
            rdMolDraw2D.PrepareAndDrawMolecule(drawing, molecule)
        elif read_reaction(smiles):
            drawing = rdMolDraw2D.MolDraw2DSVG(side * 3, side * 3 // 4)
            drawing.DrawReaction(rdChemReactions.ReactionFromSmarts(smiles, useSmiles=True))
        else:
            return ""
        drawing.FinishDrawing()
    return data_address(drawing.GetDrawingText().encode(), "svg+xml")


def _image(path: str, side: int) -> str:
    from askwise.features.describers.pretrained import open_picture

    if (picture := open_picture(path)) is None:
        return ""
    picture.thumbnail((side, side))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return data_address(buffer.getvalue(), "jpeg")
