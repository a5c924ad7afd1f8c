"""The text of the workloads. All of it is made up for this benchmark."""

PULL_REQUESTS = (
    """Retry webhook deliveries with backoff
--- a/hooks/deliver.py
-    response = session.post(hook.url, json=payload)
+    for attempt in range(MAX_ATTEMPTS):
+        response = session.post(hook.url, json=payload, timeout=10)
+        if response.status_code < 500:
+            break
+        time.sleep(2**attempt)""",
    """Index orders by customer and date
--- /dev/null
+++ b/migrations/0042_orders_index.sql
+CREATE INDEX CONCURRENTLY orders_customer_created
+    ON orders (customer_id, created_at DESC);
+DROP INDEX orders_customer;""",
    """Stop the last page from repeating a row
--- a/api/paging.py
-    rows = query.where(Item.id >= cursor).limit(size)
+    rows = query.where(Item.id > cursor).order_by(Item.id).limit(size)
--- a/tests/test_paging.py
+    assert len(ids) == len(set(ids))""",
    """Keep prices in whole cents
--- a/billing/invoice.py
-    total: float = sum(line.price * line.count for line in lines)
-    return round(total * (1 + tax_rate), 2)
+    total_cents = sum(line.price_cents * line.count for line in lines)
+    return total_cents + tax_cents(total_cents, tax_rate)""",
    """Wait for a pause in typing before searching
--- a/web/SearchBox.tsx
-  useEffect(() => { search(text) }, [text])
+  useEffect(() => {
+    const timer = setTimeout(() => search(text), 250)
+    return () => clearTimeout(timer)
+  }, [text])""",
    """Expire password reset links after an hour
--- a/accounts/reset.py
     token = ResetToken.get(digest)
-    if token is None:
+    if token is None or token.created_at < now() - timedelta(hours=1):
         raise InvalidLink()
+    token.delete()""",
    """Close the file when an upload fails
--- a/upload/store.go
     f, err := os.Create(path)
     if err != nil { return err }
+    defer f.Close()
     if _, err := io.Copy(f, body); err != nil { return err }
-    f.Close()""",
    """Stream the CSV export
--- a/reports/export.py
-    rows = list(query.all())
-    return Response(to_csv(rows))
+    rows = query.yield_per(1000)
+    return StreamingResponse(csv_lines(rows), media_type="text/csv")""",
)

PULL_REQUEST_EVENTS = (0, 1, 0, 2, 3, 1, 0, 4, 2, 5, 5, 3, 6, 0, 4, 7)
"""Which pull request each CI run is for. A second run on an unchanged diff asks the same question."""

AGENT_TASK = "The nightly import job has failed since Tuesday. Find the cause and fix it."
AGENT_OBSERVATIONS = (
    "The job's log ends with: KeyError: 'postal_code' in importer/rows.py, line 58.",
    "Line 58 reads: address.zip = row['postal_code'].strip()",
    "Monday's file has the header: id,name,street,postal_code,country",
    "Tuesday's file has the header: id,name,street,postcode,country",
    "The supplier's notes say that both names stay in use until March.",
    "The reader now accepts both names. The tests report 41 passed, 1 failed.",
    "The failing test expects an error for a file with neither column.",
    "The reader now raises that error. The tests report 42 passed.",
)
AGENT_STEPS_BEFORE_CRASH = 5

EVAL_CASES = (
    "I was charged twice for my March invoice.",
    "The app closes whenever I open the camera.",
    "Could you add a dark theme?",
    "My reset email never arrives.",
    "How do I change the card that you bill?",
    "Exports to PDF cut off the last column.",
    "Please let us sort projects by owner.",
    "I lost the phone that has my sign-in codes.",
    "The tax on my receipt looks wrong.",
    "Search finds nothing if I type an accent.",
)
EVAL_CASES_EDITED = (
    *EVAL_CASES[:-2],
    "The tax on my receipt is 25%, but our rate is 20%.",
    "Search finds nothing if a name has an accent in it.",
)

STATUS_NOTES = (
    "09:02 error rate on checkout rises to 14%. 09:06 traced to a full connection pool after the 08:55 "
    "release. 09:11 release rolled back. 09:15 error rate back to 0.2%. No orders were lost."
)

ORDER_NUMBERS = range(7301, 7311)

RERUN_SYSTEM = """You are a coding agent. State your next step in one sentence, with its file's full path.
Working directory: {folder}
Today's date: {day}"""
RERUN_TASK = "A test of the cart's total fails. Fix the code."
RERUN_OBSERVATIONS = (
    "{folder}/cart.py, line 12: return sum(item.price for item in items)",
    "FAILED {folder}/test_cart.py::test_total - assert 5 == 15\n1 failed, 7 passed in {seconds}s",
    "{folder}/test_cart.py, line 20: assert total([Item(price=5, count=3)]) == 15",
    "Edited {folder}/cart.py, line 12: return sum(item.price * item.count for item in items)",
    "8 passed in {seconds}s",
    "On branch main. Modified: {folder}/cart.py",
)
RERUN_RUNS = (
    {"folder": "/srv/build/first/shop", "day": "2026-03-02", "seconds": "0.34"},
    {"folder": "/srv/build/second/shop", "day": "2026-03-03", "seconds": "0.41"},
)
RERUN_RULES = {
    "X-Runic-Rename": r"Working directory: (\S+)",
    "X-Runic-Mask": r"Today's date: (\S+)",
    "X-Runic-Preset": "shell",
}

_PRODUCTS = ("kettle", "toaster", "blender", "lamp", "fan", "heater", "radio", "scale", "clock", "iron")
_TOPICS = (
    "Unpack the {}, and check that its cable is whole before you plug it in.",
    "Clean the {} with a damp cloth. Never put it in water.",
    "If the {} does not start, try another socket, then hold its button for five seconds.",
    "The {} has a warranty of two years from the day on the receipt.",
    "Keep the {} dry, and out of the reach of children.",
    "Take a worn-out {} to a collection point for electrical waste.",
)
CHUNKS = tuple(topic.format(product) for product in _PRODUCTS for topic in _TOPICS)
CHUNKS_EDITED = (
    "This handbook covers every product in the spring catalogue.",
    *CHUNKS[:20],
    "If the lamp does not light, change its bulb.",
    "The lamp has a warranty of five years.",
    *CHUNKS[22:],
)
"""The chunk that is added in front shifts every batch."""
