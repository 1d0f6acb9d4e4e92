"""An OpenID provider that signs in whoever it is told to."""

import time
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

from tests.channels.fakes.server import Answer, Fake


class FakeProvider(Fake):
    environment = {"OIDC_SECRET": "client-secret"}

    def __init__(self):
        super().__init__()
        self.key = self.signing_key = ECKey.generate_key(parameters={"kid": "one"})
        self._grants = {}

    def authorize(self, location, **claims):
        """Returns where the browser is sent back to."""
        asked = dict(parse_qsl(urlsplit(location).query))
        code = str(len(self._grants))
        self._grants[code] = asked, claims
        return f"{asked['redirect_uri']}?code={code}&state={asked['state']}"

    def answer(self, seen):
        if seen.path == "/.well-known/openid-configuration":
            names = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            places = {name: f"{self.url}/{path}" for name, path in names.items()}
            return Answer(places | {"issuer": self.url, "id_token_signing_alg_values_supported": ["ES256"]})
        if seen.path == "/keys":
            return Answer({"keys": [self.key.as_dict(private=False)]})
        asked, claims = self._grants[seen.form["code"]]
        challenge = (
            urlsafe_b64encode(sha256(seen.form["code_verifier"].encode()).digest()).decode().rstrip("=")
        )
        is_client = seen.headers["Authorization"] == f"Basic {b64encode(b'recon:client-secret').decode()}"
        if not is_client or challenge != asked["code_challenge"]:
            return Answer({"error": "invalid_grant"}, 400)
        now = int(time.time())
        usual = {
            "iss": self.url,
            "sub": "1",
            "aud": "recon",
            "iat": now,
            "exp": now + 60,
            "nonce": asked["nonce"],
        }
        token = jwt.encode({"alg": "ES256", "kid": "one"}, usual | claims, self.signing_key)
        return Answer({"access_token": "a", "token_type": "Bearer", "id_token": token})
