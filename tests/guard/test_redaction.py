import pytest

from airflow_resilience import _redaction
from airflow_resilience._airflow.connections import get_connection
from airflow_resilience._core import events as event_bus
from airflow_resilience.errors import ConfigError


@pytest.mark.parametrize(
    ("raw", "safe"),
    [
        ("https://me:p@ss@host/x?page=2", "https://***@host/x?page=2"),
        ("/x?api_key=abc&page=2&key=k&sig=s", "/x?api_key=***&page=2&key=***&sig=***"),
        ("Authorization: Bearer abc.def next", "Authorization: *** next"),
        ("sent Bearer abcdefghij to it", "sent Bearer *** to it"),
        ('{"user": "ana", "password": "a \\"b\\" c", "n": 1}', '{"user": "ana", "password": ***, "n": 1}'),
        ("{'X-Api-Key': 'a b', 'Accept': 'x'}", "{'X-Api-Key': ***, 'Accept': 'x'}"),
        ('"{\\"token\\": \\"a b\\"}"', '"{\\"token\\": ***}"'),
        ('{"client_secret": "cut he', '{"client_secret": ***'),
        ("host=db password=abc user=me", "host=db password=*** user=me"),
        ("<senha>abc</senha><nome>Ana</nome>", "<senha>***</senha><nome>Ana</nome>"),
        ('{"cpf_cliente": 12345678909}', '{"cpf_cliente": ***}'),
        ("123.456.789-09, 12.345.678/0001-95, 12.ABC.345/01DE-35", "***, ***, ***"),
        ("\x1b[2Jgone\r", "\\x1b[2Jgone\\r"),
    ],
)
def test_text_is_redacted_once_and_for_all(raw, safe):
    assert _redaction.text(raw) == safe
    assert _redaction.text(safe) == safe


@pytest.mark.parametrize(
    "plain", ["password authentication failed", "author: Ana, passengers=3", "order 12345678909 at 10.0.0.1"]
)
def test_ordinary_text_is_left_alone(plain):
    assert _redaction.text(plain) == plain


def test_a_connections_secrets_are_masked_in_every_spelling(add_connection):
    extra = {"X-Auth-Token": "Bearer from-extra", "Accept": "text/plain"}
    get_connection(add_connection("shop", conn_type="http", password='s3 cr/"t', extra=extra))
    raw = 's3 cr/"t s3+cr%2F%22t s3%20cr%2F%22t s3 cr/\\"t from-extra text/plain'
    assert _redaction.text(raw) == "*** *** *** *** *** text/plain"
    assert _redaction.text('xxxx s3 cr/"t', limit=9) == "xxxx ***"


def test_a_missing_connection_is_named():
    with pytest.raises(ConfigError, match="'nowhere' is not defined"):
        get_connection("nowhere")


def test_an_events_fields_are_redacted(events):
    event_bus.emit("retry", row={"CPF": 12345678909, "items": [{"token": "t", "n": 2}]}, url="/x?token=t")
    row = {"CPF": "***", "items": [{"token": "***", "n": 2}]}
    assert events.named("retry") == [{"row": row, "url": "/x?token=***"}]
