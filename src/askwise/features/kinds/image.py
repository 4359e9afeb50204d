"""Columns of paths to images, which a pretrained model describes."""

import re
from pathlib import Path

import polars as pl

from askwise.core.importing import import_extra
from askwise.data.columns import Column
from askwise.features.descriptions import Descriptions, describe_cells
from askwise.features.kinds.embedding import VectorEncoder
from askwise.features.kinds.kind import Extra, Kind, Sample, read_stripped, share

_IMAGE = re.compile(r"(?i).+\.(png|jpe?g|gif|bmp|tiff?|webp)")


def _are_paths(sample: Sample) -> bool:
    return share(_IMAGE.fullmatch, sample.cells) > 0.9


def _read_paths(values: pl.Series, column: Column) -> pl.Series:
    return pl.Series([str(Path(column.folder, path)) for path in read_stripped(values, column)], dtype=pl.String)


def _describe_images(paths: pl.Series, column: Column) -> Descriptions:
    models = import_extra("askwise.features.describers.pretrained", "embed", f"Column {column.name!r} holds images")
    return describe_cells(models.Pictures(column.encoder), paths)


KIND = Kind(
    "image", "Images", _are_paths, _read_paths, _describe_images, VectorEncoder.fit, Extra("transformers", "embed")
)
