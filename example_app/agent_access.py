"""The two ways in which an agent gets a token by OAuth."""

from typing import Annotated

from fastapi import Depends, FastAPI

from fastapi_toa import OAuth, OAuthClient, SignedToken, SignIn

from . import settings
from .auth import AUDIENCE, SCOPES, User, current_user
from .database import signing_key

RESOURCE = f"{settings.URL}/mcp"

Person = Annotated[User, Depends(current_user)]


def at_an_issuer(issuer: str) -> OAuth:
    return OAuth(resource=RESOURCE, issuer=issuer, exchange=SignedToken(signing_key(), audience=AUDIENCE))


def subject(user: Person) -> str:
    return user.name


def grantable(user: Person) -> list[str]:
    return list(SCOPES) if user.role == "staff" else ["orders:read", "orders:write"]


def at_the_shop(app: FastAPI, store: str) -> OAuth:
    """People sign in with their shop password. Adds routes with which they follow and disconnect their agents."""
    origins = {} if settings.CLIENT_ORIGINS is None else {"client_document_origins": settings.CLIENT_ORIGINS.split()}
    copilot = OAuthClient(
        id="copilot",
        secret=settings.COPILOT_SECRET,
        name="Microsoft 365 Copilot",
        redirect_uris=["https://teams.microsoft.com/api/platform/v1.0/oAuthRedirect"],
    )
    sign_in = SignIn(
        subject=subject, grantable=grantable, password_path="/login", store=store, clients=[copilot], **origins
    )

    @app.get("/me/agents/activity", summary="What my agents changed", tags=["Account"])
    async def agent_activity(user: Person) -> list[dict[str, str]]:
        """The latest changes that the caller's agents made, newest first."""
        entries = await sign_in.activity(user.name)
        return [
            {"agent": each.client_name, "did": each.title, "at": each.path, "outcome": each.outcome} for each in entries
        ]

    @app.delete("/me/agents", summary="Disconnect my agents", tags=["Account"])
    async def disconnect_agents(user: Person) -> dict[str, int]:
        """End the access of every agent that the caller has connected."""
        return {"disconnected": await sign_in.revoke(user.name)}

    return OAuth(
        resource=RESOURCE,
        issuer=sign_in,
        exchange=SignedToken(signing_key(), audience=AUDIENCE),
        # For the catalogue, whose routes ask for no scope.
        read_scope="orders:read",
    )
