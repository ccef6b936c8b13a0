"""The fleet's certificate authority: keys, certificates and the revocation list, as PEM text."""

import ipaddress
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fleetfit_core.errors import ConfigError

LIFETIME = timedelta(days=3652)

# A Pi has no clock and may boot in any past year, so nothing is ever "not yet valid".
_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)
# RFC 5280's "no expiry". An expired CA or revocation list would lock out every node at once.
_FOR_EVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_FIRST_RELEASE = datetime(2026, 1, 1, tzinfo=UTC)

_PEM = serialization.Encoding.PEM


def new_key() -> tuple[str, str]:
    """A private key and its public half."""
    key = ec.generate_private_key(ec.SECP256R1())
    public = key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return _private_pem(key), public.decode()


def expiry_from(now: datetime) -> datetime:
    """When a certificate issued now runs out."""
    if now < _FIRST_RELEASE:
        raise ConfigError(
            f"the clock says {now:%Y-%m-%d}, so certificates would expire early; set the date first"
        )
    return now.replace(microsecond=0) + LIFETIME


@dataclass(frozen=True)
class Authority:
    """Signs for one fleet."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def create(cls, fleet: str) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        # The fingerprint tells two fleets of one name apart, so that errors say "unknown CA".
        fingerprint = x509.SubjectKeyIdentifier.from_public_key(key.public_key()).digest[:4].hex()
        name = _name(f"fleetfit {fleet[:40]} CA {fingerprint}")
        certificate = (
            _draft(name, name, key.public_key(), _FOR_EVER)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_usage(authority=True), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(key, certificate)

    @classmethod
    def parse(cls, key_pem: str, certificate_pem: str) -> Self:
        """Raises `ValueError` unless the two are whole and belong together."""
        key = serialization.load_pem_private_key(key_pem.encode(), password=None)
        certificate = x509.load_pem_x509_certificate(certificate_pem.encode())
        if not isinstance(key, ec.EllipticCurvePrivateKey) or (
            key.public_key() != certificate.public_key()
        ):
            raise ValueError("the key is not the certificate's")
        return cls(key, certificate)

    @property
    def key_pem(self) -> str:
        return _private_pem(self.key)

    @property
    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(_PEM).decode()

    def issue(
        self, name: str, public_key: str, expires: datetime, hosts: Sequence[str] = ()
    ) -> tuple[str, int]:
        """A certificate and its serial: a broker's if it has `hosts`, and else a client's.

        Each serves its one purpose, so that a node named like the gateway cannot pose as it.
        """
        key = serialization.load_pem_public_key(public_key.encode())
        assert isinstance(key, ec.EllipticCurvePublicKey)
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        draft = (
            _draft(_name(name), self.certificate.subject, key, expires)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_usage(authority=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
            .add_extension(self._key_identifier(), critical=False)
        )
        if hosts:
            names = x509.SubjectAlternativeName([_host(host) for host in hosts])
            draft = draft.add_extension(names, critical=False)
        certificate = draft.sign(self.key, hashes.SHA256())
        return certificate.public_bytes(_PEM).decode(), certificate.serial_number

    def revocation_list(self, serials: Iterable[int]) -> str:
        revoked = [
            x509.RevokedCertificateBuilder(serial, _ALWAYS).build() for serial in sorted(serials)
        ]
        return (
            x509.CertificateRevocationListBuilder(revoked_certificates=revoked)
            .issuer_name(self.certificate.subject)
            .last_update(_ALWAYS)
            .next_update(_FOR_EVER)
            .add_extension(self._key_identifier(), critical=False)
            .add_extension(x509.CRLNumber(len(revoked)), critical=False)
            .sign(self.key, hashes.SHA256())
            .public_bytes(_PEM)
            .decode()
        )

    def _key_identifier(self) -> x509.AuthorityKeyIdentifier:
        return x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, expires: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(_ALWAYS)
        .not_valid_after(expires)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _usage(*, authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not authority,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _private_pem(key: ec.EllipticCurvePrivateKey) -> str:
    plain = serialization.NoEncryption()
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain).decode()
