"""Every stated size limit."""

MIB = 1024 * 1024
GIB = 1024 * MIB

MAX_INPUT_BYTES = 32 * MIB
MAX_REQUEST_BYTES = MAX_INPUT_BYTES + MIB  # an input and the fields around it
MAX_REPLY_BYTES = 64 * MIB
# In one web process, of the inputs, results and replies that its requests load.
SMALL_BYTES = MIB  # a request with no more than this never waits
LARGE_BYTES_AT_ONCE = MAX_INPUT_BYTES  # while the others hold this much, a large request waits
MOST_WAITING_FOR_ROOM = 64
LONGEST_WAIT_FOR_ROOM = 20  # seconds
LARGE_VALUE = 64 * 1024  # an event may refer to an input, a result or an error over this, and not carry it
MAX_FILE_BYTES = 20 * GIB
SLOWEST_TRANSFER = 32 * 1024  # bytes a second, on average, beyond a call's own timeout
MAX_RESULT_FILES = 1000
MAX_INPUT_FILES = 100
MAX_BATCH_ROWS = 50_000
MAX_TABLE_COLUMNS = 200
MAX_TABLE_CELLS = 1_000_000
MAX_WORKBOOK_BYTES = 64 * MIB  # unpacked
MAX_JSON_DEPTH = 100
# What is stored of a reply that neither ends a task nor has a word that we do not know.
ROUTINE_BODY_CHARACTERS = 16 * 1024
READ_BODIES_CHARACTERS = MIB  # of one attempt; past this, only the latest reply of each sort is kept

MAX_ID_LENGTH = 8 * 1024  # bytes; some providers' id is a signed URL
MAX_ADDRESS_LENGTH = 2000  # of a webhook, a channel or an upload at a provider
MAX_WORD_LENGTH = 500
MAX_KEPT_CHARACTERS = 16 * 1024
MAX_LABEL_LENGTH = 255  # references, workloads, idempotency keys
MAX_REASON_LENGTH = 2000
MAX_LOOKUP_IDS = 500
MAX_LOOKUP_CHARACTERS = 100_000
MAX_TAGS = 20
MAX_TAG_LENGTH = 100
MAX_PAGE_CHARACTERS = 8 * MIB  # of payloads; a list ends its page early after the item that passes this
