"""Live speech as a person needs it: silent at rest, through dropouts, from any kind of bundle."""

from emg2speech.conversation.conversation import Conversation, Reply, push_each
from emg2speech.conversation.fader import Fader

__all__ = ["Conversation", "Fader", "Reply", "push_each"]
