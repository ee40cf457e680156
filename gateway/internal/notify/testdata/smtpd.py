"""Runs aiosmtpd on loopback, and keeps the mail in a Maildir. It insists on TLS and a login."""

import asyncio
import ssl
import sys

from aiosmtpd.handlers import Mailbox
from aiosmtpd.smtp import SMTP, AuthResult

maildir, cert, key, starttls_port, tls_port, plain_port = sys.argv[1:]


class Handler(Mailbox):
    greylisted = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown@"):
            return "550 5.1.1 No such user"
        if address.startswith("greylisted@") and not self.greylisted:
            self.greylisted = True
            return "451 4.7.1 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if envelope.rcpt_tos[0].startswith("filtered@"):
            return "554 5.7.1 Content rejected"
        return await super().handle_DATA(server, session, envelope)


def log_in(server, session, envelope, mechanism, data):
    return AuthResult(success=(data.login, data.password) == (b"gateway", b"open sesame"), handled=False)


async def main():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert, key)
    handler, loop = Handler(maildir), asyncio.get_running_loop()

    def smtp(**options):
        return lambda: SMTP(handler, hostname="localhost", authenticator=log_in, **options)

    await loop.create_server(smtp(auth_required=True, auth_require_tls=False, auth_exclude_mechanism=["PLAIN"]), "127.0.0.1", int(tls_port), ssl=tls)
    await loop.create_server(smtp(), "127.0.0.1", int(plain_port))
    await loop.create_server(smtp(auth_required=True, tls_context=tls, require_starttls=True), "127.0.0.1", int(starttls_port))
    await asyncio.Event().wait()


asyncio.run(main())
