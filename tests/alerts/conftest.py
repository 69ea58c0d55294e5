import email
import email.policy
from types import SimpleNamespace

import pytest


class Mailbox(list):
    """The letters that a real SMTP server has received. ``connection`` has the fields that reach it."""

    connection: dict


@pytest.fixture
def webhook(other_server, add_connection):
    add_connection("pager", other_server.url)
    other_server.on("/*", 200)
    return other_server


@pytest.fixture
def mailbox(add_connection):
    from aiosmtpd.controller import Controller

    from airflow_resilience.demo._postgres import free_port

    letters = Mailbox()

    async def receive(server, session, envelope):
        letters.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    server = Controller(SimpleNamespace(handle_DATA=receive), "127.0.0.1", free_port(), ready_timeout=60)
    server.start()
    extra = {"disable_tls": True, "disable_ssl": True, "from_email": "airflow@example.com"}
    letters.connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": server.port, "extra": extra}
    add_connection("smtp_default", **letters.connection)
    yield letters
    server.stop()
