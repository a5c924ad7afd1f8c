"""Makes a certificate authority for a few hosts. It signs once, and its key never leaves this module."""

import ipaddress
import os
import ssl
import tempfile
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

VALIDITY = timedelta(days=365)
"""Before and after the present, since a test may set its clock."""
_EVERY_ADDRESS = [x509.IPAddress(ipaddress.ip_network(network)) for network in ("0.0.0.0/0", "::/0")]
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


def _name_of(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _name_constraints(names: list[x509.GeneralName]) -> x509.NameConstraints:
    """Limit both kinds of name to these hosts: a kind that the constraints omit is not limited."""
    domains = [name for name in names if isinstance(name, x509.DNSName)]
    networks = [x509.IPAddress(ipaddress.ip_network(name.value)) for name in names if name not in domains]
    permitted = [*networks, *(domains or [x509.DNSName("invalid")])]
    return x509.NameConstraints(permitted, None if networks else _EVERY_ADDRESS)


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, issuer: x509.Name) -> x509.CertificateBuilder:
    now, public = datetime.now(UTC), key.public_key()
    return x509.CertificateBuilder(
        issuer, subject, public, x509.random_serial_number(), now - VALIDITY, now + VALIDITY
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _server_context(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> ssl.SSLContext:
    """Make the TLS context. `ssl` reads a key only from a file, so it gets one under a one-time password."""
    context, password = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), os.urandom(32).hex().encode()
    locked = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(password))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "server.pem")
        path.write_bytes(certificate.public_bytes(Encoding.PEM) + locked)
        context.load_cert_chain(path, password=password)
    context.set_alpn_protocols(["http/1.1"])
    return context


def issue_certificates(hosts: Collection[str]) -> tuple[bytes, ssl.SSLContext]:
    """Make an authority's certificate, as PEM, and a server's context that it vouches for as these hosts."""
    names = list(map(_name_of, hosts))
    signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    issuer, subject = (
        x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])
        for title in (f"Runic run {os.urandom(8).hex()}", "Runic run")
    )
    authority = (
        _draft(issuer, signer, issuer)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .add_extension(_name_constraints(names), critical=True)
        .sign(signer, hashes.SHA256())
    )
    certificate = (
        _draft(subject, key, issuer)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
    return authority.public_bytes(Encoding.PEM), _server_context(certificate, key)
