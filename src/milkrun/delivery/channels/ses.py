"""Amazon SES, by version 2 of its API."""

import re
from collections.abc import Sequence
from email.utils import formataddr
from typing import Any
from urllib.parse import urlsplit

from milkrun.config.environment import Environment
from milkrun.config.model.channels import SesSettings
from milkrun.core.errors import MilkrunError
from milkrun.core.extras import import_extra
from milkrun.core.network import reason_for
from milkrun.core.redaction import redact
from milkrun.core.variables import expand
from milkrun.delivery.channels.base import ChannelDown, HandOver, Heading, Outcome
from milkrun.delivery.channels.http import outcome_of_refusal, outcome_of_silence
from milkrun.delivery.channels.mail import MailChannel
from milkrun.delivery.message import Message

_ACCOUNT_IS_STOPPED = ("AccountSuspendedException", "SendingPausedException")


class SesChannel(MailChannel):
    counts_recipients = True

    def __init__(self, settings: SesSettings, environment: Environment) -> None:
        super().__init__(settings)
        self._settings = settings
        self._client: Any = None

    def send(self, message: Message, addresses: Sequence[str], hand_over: HandOver) -> dict[str, Outcome]:
        self._refuse_if_down()
        client, request = self._connect(), self._request(message, addresses)
        from botocore import exceptions

        hand_over(addresses)
        try:
            reply = f"SES message {client.send_email(**request)['MessageId']}"
            outcome = Outcome("sent", reply, reply=reply)
        except exceptions.ClientError as error:
            outcome = self._refusal(error.response)
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            outcome = outcome_of_silence(error, "SES")
        except exceptions.BotoCoreError as error:
            if not isinstance(error, exceptions.ParamValidationError | exceptions.CredentialRetrievalError):
                raise
            outcome = Outcome("failed", redact(f"cannot use SES: {error}"))
        return dict.fromkeys(addresses, outcome)

    def heading(self, message: Message, addresses: Sequence[str]) -> Heading:
        """SES replaces the Message-ID with one made from the id in its reply."""
        return super().heading(message, addresses)._replace(message_id="")

    def probe(self) -> str:
        client = self._connect()
        from botocore import exceptions

        self.sender()
        try:
            account = client.get_account()
        except exceptions.ClientError as error:
            if error.response["Error"].get("Code") == "AccessDeniedException":
                return "AWS knows the credentials; without ses:GetAccount, only a real mail can prove more"
            raise MilkrunError(f'{_said(error.response)}; check the AWS credentials and "region"') from error
        except exceptions.BotoCoreError as error:
            raise MilkrunError(f'cannot reach SES ({reason_for(error)}); check "region" and "endpoint"') from error
        if not account.get("SendingEnabled"):
            raise MilkrunError('SES has paused sending for this account; see its console, or check "region"')
        sandbox = "" if account.get("ProductionAccessEnabled") else ", in the sandbox: to verified addresses only"
        return f'logged in, and the account may send{sandbox}; only a real mail can prove "from"'

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connect(self) -> Any:
        if self._client:
            return self._client
        boto3 = import_extra("boto3", "ses", "an ses channel")
        from botocore import config, exceptions

        settings = self._settings
        # SES cannot tell a repeated request from a new one, so a retry by the SDK could double a mail.
        once = config.Config(
            retries={"total_max_attempts": 1}, connect_timeout=settings.timeout, read_timeout=settings.timeout
        )
        try:
            session = boto3.Session(region_name=settings.region and expand(settings.region))
            if not (credentials := session.get_credentials()):
                raise ChannelDown("no AWS credentials were found for SES; set AWS_PROFILE, or give the machine a role")
            credentials.get_frozen_credentials()
            endpoint = settings.endpoint and _checked(expand(settings.endpoint))
            self._client = session.client("sesv2", endpoint_url=endpoint, config=once)
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            raise ChannelDown(f'cannot use SES: {error}; check "region", "endpoint" and the credentials') from error
        return self._client

    def _request(self, message: Message, addresses: Sequence[str]) -> dict[str, Any]:
        settings, sender = self._settings, self.sender(message.sender)
        roles = {each.address: "CcAddresses" for each in message.addressees.cc}
        roles |= {each.address: "ToAddresses" for each in message.addressees.to}
        destination: dict[str, list[str]] = {}
        for address in addresses:
            destination.setdefault(roles.get(address, "BccAddresses"), []).append(address)
        optional = {
            "FromEmailAddressIdentityArn": settings.identity_arn,
            "FeedbackForwardingEmailAddress": settings.feedback_to,
            "FeedbackForwardingEmailAddressIdentityArn": settings.feedback_identity_arn,
            "ConfigurationSetName": settings.configuration_set,
        }
        return {
            "FromEmailAddress": formataddr((sender.name, sender.address)),
            "Destination": destination,
            "Content": {"Raw": {"Data": self.encode(message)}},
            **{key: expand(value) for key, value in optional.items() if value},
        }

    def _refusal(self, response: dict[str, Any]) -> Outcome:
        code, detail = response["Error"].get("Code", ""), _said(response)
        # Only the text tells the daily quota from the rate per second.
        if ("daily" in detail.lower() and "quota" in detail.lower()) or code in _ACCOUNT_IS_STOPPED:
            return Outcome("failed", self._go_down(detail))
        # Version 2 has only SendEmail, but IAM takes raw content as SendRawEmail.
        # https://github.com/anymail/django-anymail/issues/384
        if code == "AccessDeniedException":
            return Outcome("failed", f"{detail}; allow both ses:SendEmail and ses:SendRawEmail on that resource")
        if code.startswith(("Throttling", "TooManyRequests")):
            return Outcome("failed", detail, retryable=True)
        return outcome_of_refusal(response["ResponseMetadata"]["HTTPStatusCode"], detail)


def _checked(endpoint: str) -> str:
    """botocore would stumble only at the request, and quote a piece of the URL, which may be of a password."""
    try:
        _ = urlsplit(endpoint).port
    except ValueError:
        raise ChannelDown('the SES channel\'s "endpoint" is not a URL; write it like https://host:443') from None
    return endpoint


def _said(response: dict[str, Any]) -> str:
    said = redact(f"SES answered {response['Error'].get('Code')} ({response['Error'].get('Message')})")
    # A refusal that quotes the request would put the whole mail, in base64, into the record.
    return re.sub(r"[A-Za-z0-9+/=]{100,}", "…", said)
