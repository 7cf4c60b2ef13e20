"""Training settings."""

from emg2speech_training.recipes.ctc import CtcRecipe, DecoderRecipe
from emg2speech_training.recipes.loading import AnyRecipe, load_recipe, recipe_from
from emg2speech_training.recipes.mel import Recipe
from emg2speech_training.recipes.voice import VoiceRecipe
from emg2speech_training.recipes.words import WordRecipe

__all__ = [
    "AnyRecipe",
    "CtcRecipe",
    "DecoderRecipe",
    "Recipe",
    "VoiceRecipe",
    "WordRecipe",
    "load_recipe",
    "recipe_from",
]
