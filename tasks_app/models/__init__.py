from django.db import InterfaceError, OperationalError

from tasks_app.models.access import AuditEntry, Token, User
from tasks_app.models.alerts import Alert, AlertMessage, Channel, Level, Silence
from tasks_app.models.attempts import Attempt
from tasks_app.models.batches import Batch, BatchRow, BatchUpload
from tasks_app.models.bulk import BulkItem, BulkRun
from tasks_app.models.cluster import Job, Worker
from tasks_app.models.costs import Charge, DayTotal
from tasks_app.models.desk import HandOver, Note, Paste
from tasks_app.models.evidence import Call, CallTally, Decision, Event
from tasks_app.models.files import Blob, FileLink, FileState, InputFile, Machine, ResultFile, Upload
from tasks_app.models.gateway import ForwardedUpload, GatewayRefusal, GatewaySubmit
from tasks_app.models.installation import Installation
from tasks_app.models.lookups import IdempotencyKey, Parameters, SearchKey, Tag
from tasks_app.models.payloads import Payload
from tasks_app.models.profiles import PollingProfile, ProfileVersion
from tasks_app.models.providers import CallSlot, Provider, ProviderState, ProviderVersion
from tasks_app.models.reviews import Change, Exhibit, Review
from tasks_app.models.samples import StoredSample
from tasks_app.models.tasks import Task
from tasks_app.models.totals import Total
from tasks_app.models.upkeep import Erasure, ErasureItem, Retention, Sweep
from tasks_app.models.webhooks import Delivery, Webhook

DATABASE_TROUBLE = (OperationalError, InterfaceError)  # an outage or a full disk, which is waited out

__all__ = [
    "DATABASE_TROUBLE",
    "Alert",
    "AlertMessage",
    "Attempt",
    "AuditEntry",
    "Batch",
    "BatchRow",
    "BatchUpload",
    "Blob",
    "BulkItem",
    "BulkRun",
    "Call",
    "CallSlot",
    "CallTally",
    "Change",
    "Channel",
    "Charge",
    "DayTotal",
    "Decision",
    "Delivery",
    "Erasure",
    "ErasureItem",
    "Event",
    "Exhibit",
    "FileLink",
    "FileState",
    "ForwardedUpload",
    "GatewayRefusal",
    "GatewaySubmit",
    "HandOver",
    "IdempotencyKey",
    "InputFile",
    "Installation",
    "Job",
    "Level",
    "Machine",
    "Note",
    "Parameters",
    "Paste",
    "Payload",
    "PollingProfile",
    "ProfileVersion",
    "Provider",
    "ProviderState",
    "ProviderVersion",
    "ResultFile",
    "Retention",
    "Review",
    "SearchKey",
    "Silence",
    "StoredSample",
    "Sweep",
    "Tag",
    "Task",
    "Token",
    "Total",
    "Upload",
    "User",
    "Webhook",
    "Worker",
]
