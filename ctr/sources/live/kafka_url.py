"""A kafka:// URL. It may hold secrets, so no message repeats it, or the value of an option."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from ....common.errors import InputError

_FORM = re.compile(r"(?i:kafka)://(?P<servers>[\w.:,\[\]-]+)/(?P<topic>[\w.-]+)(\?(?P<options>.*))?", re.ASCII)
_SECRET_NAME = re.compile("password|secret|passphrase|token|key|oauthbearer.config|jaas")


@dataclass(frozen=True)
class KafkaUrl:
    """`settings` are librdkafka's, in the order given."""

    servers: str
    topic: str
    settings: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "KafkaUrl":
        """A + stays a +, since keys in base64 have them.

        >>> KafkaUrl.parse("kafka://a:9092,b:9092/clicks?sasl.password=x+y%26").settings
        {'sasl.password': 'x+y&'}
        """
        found = _FORM.fullmatch(url)
        options = [each.partition("=") for each in (found["options"] or "").split("&") if each] if found else []
        if found is None or not all(equals for _, equals, _ in options):
            raise InputError(
                "Give Kafka as kafka://HOST:PORT[,HOST:PORT]/TOPIC, and librdkafka's settings after it, as "
                "?sasl.username=NAME&sasl.password=SECRET. In a value, write & as %26 and % as %25."
            )
        return cls(found["servers"], found["topic"], {unquote(name): unquote(value) for name, _, value in options})

    def without_secrets(self, text: str) -> str:
        secrets = [value for name, value in self.settings.items() if value and _SECRET_NAME.search(name)]
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def refusal(self, reason: str) -> InputError:
        """Return the error for settings that librdkafka refuses. Its own reason may quote a value, or part of one."""
        for number, name in enumerate(self.settings, start=1):
            if f'"{name}"' in reason:
                if reason.startswith("No such configuration property"):
                    return InputError(f"Option {number} of the kafka:// URL is not a setting of librdkafka.")
                return InputError(f"librdkafka refuses the value of {name} in the kafka:// URL.")
        return InputError(f"librdkafka refuses the options of the kafka:// URL: {self.without_secrets(reason)}")
