"""What the name of a column says about it."""

import re


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words for identifiers, and the field's own two for what is ranked and for whom. There is no list of other things
# that have IDs: whole numbers get a slot as IDs anyway, beside their slot as numbers.
_ID_WORDS = _word_set("id ids key code hash sku isbn ip zip phone user item")
# "shopid" and "uuid" are IDs, but "maxbid" and "paid" are not.
_RUN_TOGETHER_ID = re.compile(r"[a-z]+(?<!b|a)(?<!val)id|[a-z]+code")
_COUNT_WORDS = _word_set("n num count per")

# What a person does with an item that was shown.
_REACTIONS = _word_set(
    "click clicked clk like liked dislike disliked hate buy bought purchase purchased order ordered cart addtocart "
    "book booked booking convert converted conversion install installed download downloaded attributed follow share "
    "shared forward comment commented fav favorite favorited favourite collect finish finished complete completed "
    "skip skipped view viewed watch watched play played read enter retweet reply label"
)
# What goes on for a while, and the measures of how long.
_PASTIMES = _word_set("watch watched play played playing dwell stay read reading view listen listened scroll")
_MEASURES = _word_set("time duration ms millis s sec secs seconds minutes ratio percent percentage pct depth")
_RUN_TOGETHER_PASTIME = re.compile(r"(watch|play|dwell|stay|read|view)(time)")
_FILLERS = _word_set("is was did has add added to long valid effective full log flag bool event profile avatar")

# A position, another model's score, the past, or what can be had at all.
_KNOWN_BEFORE = _word_set(
    "position pos rank slot score scores pred predicted prediction prob proba probability logit propensity expected "
    "estimated ctr cvr pctr pcvr prior prev previous previously last past before hist history historical avg average "
    "mean stock available availability eligible logged"
)


def _words(column: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\d_a-zA-Z]+", column)]


def is_like_an_id(column: str) -> bool:
    """Judge by the first and last words of the name.

    >>> [is_like_an_id(name) for name in ("userId", "shopid", "id_shop", "max_bid", "clicks_per_user")]
    [True, True, True, False, False]
    """
    words = [word for word in _words(column) if not word.isdigit()]
    if not words or not _COUNT_WORDS.isdisjoint(words):
        return False
    return words[0] == "id" or words[-1] in _ID_WORDS or _RUN_TOGETHER_ID.fullmatch(words[-1]) is not None


def is_like_a_reaction(column: str) -> bool:
    """Return whether the name is a reaction and no more. Any other word may make it a fact about the past.

    >>> [is_like_a_reaction(name) for name in ("is_like", "addToCart", "liked_before", "user_follow", "clicked_7")]
    [True, True, False, False, False]
    """
    words = set(_words(column)) - _FILLERS
    return bool(words) and words <= _REACTIONS


def is_like_time_spent(column: str) -> bool:
    """Return whether the name says how long a person stayed with the item, and no more.

    >>> [is_like_time_spent(name) for name in ("play_time_ms", "dwell", "duration_ms", "avg_watch_time", "click_time")]
    [True, True, False, False, False]
    """
    words = set(_words(_RUN_TOGETHER_PASTIME.sub(r"\1_\2", column))) - _FILLERS - {"comment"}
    is_measured = "dwell" in words or not _MEASURES.isdisjoint(words)
    return is_measured and not _PASTIMES.isdisjoint(words) and words <= _PASTIMES | _MEASURES


def is_known_before(column: str) -> bool:
    """Return whether the name says that the value is known when the item is ranked.

    >>> [is_known_before(name) for name in ("position", "ranker_score", "clicked_before", "f7")]
    [True, True, True, False]
    """
    return not _KNOWN_BEFORE.isdisjoint(_words(column))
