"""Read survey files as they come: from file names to tiles, blocks, objects and stamps."""

from lensfinder.surveys.catalogs.matching import match_catalog
from lensfinder.surveys.estimates import SearchCost, estimate
from lensfinder.surveys.images.band_choice import BandChoice, choose_bands, choose_model
from lensfinder.surveys.images.blocks import Block, BlockImages, plan_blocks, read_block
from lensfinder.surveys.images.cutting import CutStamps, cut_stamps
from lensfinder.surveys.images.headers import read_tiles
from lensfinder.surveys.images.tiles import FileGroup, Tile
from lensfinder.surveys.objects import find_objects
from lensfinder.surveys.options import SurveyOptions
from lensfinder.surveys.survey import Survey, load_survey

__all__ = [
    "BandChoice",
    "Block",
    "BlockImages",
    "CutStamps",
    "FileGroup",
    "SearchCost",
    "Survey",
    "SurveyOptions",
    "Tile",
    "choose_bands",
    "choose_model",
    "cut_stamps",
    "estimate",
    "find_objects",
    "load_survey",
    "match_catalog",
    "plan_blocks",
    "read_block",
    "read_tiles",
]
