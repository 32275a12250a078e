"""How far the index has come with one collection."""

from appliance.core.knowledge import CollectionStatus
from appliance.knowledge import records
from appliance.knowledge.collection import Collection
from appliance.knowledge.database import Database
from appliance.knowledge.embedding.embedder import Embedder
from appliance.knowledge.fields import records as field_records
from appliance.knowledge.pace import Pace


async def state_of(collection: Collection, db: Database, embedder: Embedder) -> str:
    if collection.scanning:
        return "scanning"
    if collection.problem:
        return "unavailable"
    files, chunks = await db.read(records.any_left, collection.id)
    if files or (chunks and embedder.encoder):
        return "reading" if files else "embedding"
    fields = collection.wanted.fields
    unfilled = await db.read(field_records.unfilled, collection.id, fields, 1) if fields else []
    return "extracting" if unfilled else "current"


async def status_of(collection: Collection, db: Database, embedder: Embedder, filling: Pace) -> CollectionStatus:
    # In this order, so that a state of "current" never comes with counts from before it was.
    state, tally = await state_of(collection, db, embedder), await db.read(records.tally, collection.id)
    times = [collection.pace.seconds_for(tally["files_left"])]
    if embedder.encoder:
        unread = tally["files_left"] * tally["chunks"] / max(1, tally["files"])
        times.append(embedder.pace.seconds_for(tally["chunks_left"] + unread))
    else:
        tally["chunks_left"] = 0
    fields_left = await db.read(field_records.count_unfilled, collection.id, collection.wanted.fields)
    times.append(filling.seconds_for(fields_left))
    unseen = "; ".join(f"{folder}: {cause}" for folder, cause in list(collection.unseen.items())[:10])
    return CollectionStatus(
        name=collection.name,
        path=str(collection.root),
        state=state,
        problem=(collection.problem or unseen).encode(errors="backslashreplace").decode() or None,
        watched=collection.watched,
        seconds_left=None if None in times else round(max(filter(None, times), default=0), 1),
        fields_left=fields_left,
        **tally,
    )
