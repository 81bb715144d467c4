"""The consumer role."""

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from protocol import TIMEOUT_S, Json, encode


def read_offsets(offsets: list[Json]) -> list[TopicPartition]:
    return [TopicPartition(o["topic"], o["partition"], o["offset"]) for o in offsets]


def write_offsets(partitions: list[TopicPartition]) -> list[Json]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return [offset_json(p.topic, p.partition, p.offset) for p in partitions]


def offset_json(topic: str, partition: int, offset: int) -> Json:
    known = offset if offset >= 0 else None
    return {"topic": topic, "partition": partition, "offset": known}


def record_json(message: Json) -> Json:
    epoch = message.leader_epoch()
    return {
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
        "timestampMs": message.timestamp()[1],
        "key": encode(message.key()),
        "value": encode(message.value()),
        "headers": [{"key": k, "value": encode(v)} for k, v in message.headers() or []],
        "leaderEpoch": epoch if epoch is not None and epoch >= 0 else None,
    }


class ConsumerRole:
    def __init__(self, properties: Json) -> None:
        # The binding wants a group even where partitions are assigned by hand.
        settings = {"group.id": "unused", "enable.partition.eof": True, **properties}
        if settings.get("auto.offset.reset") == "none":
            settings["auto.offset.reset"] = "error"
        self.consumer = Consumer(settings)
        # librdkafka's position stays behind offsets that hold no record, but its
        # end-of-partition events tell how far it has read.
        self.ends: dict[tuple[str, int], int] = {}

    def call(self, op: str, args: Json) -> Json:
        consumer = self.consumer
        match op:
            case "poll":
                return self.poll()
            case "listOffsets":
                times = read_offsets(args)
                return write_offsets(consumer.offsets_for_times(times, TIMEOUT_S))
            case "committed":
                return write_offsets(consumer.committed(read_offsets(args), TIMEOUT_S))
            case "commit" if args is None:
                write_offsets(consumer.commit(asynchronous=False))
            case "commit":
                offsets = read_offsets(args)
                write_offsets(consumer.commit(offsets=offsets, asynchronous=False))
            case "assign":
                self.ends = {(o["topic"], o["partition"]): o["offset"] for o in args}
                consumer.assign(read_offsets(args))
            case "subscribe":
                consumer.subscribe(args)
            case "close":
                consumer.close()
            case _:
                raise ValueError(f"a consumer cannot {op}")
        return None

    def poll(self) -> Json:
        records, errors = [], []
        messages: list[Json] = self.consumer.consume(5000, 0.05)
        for message in messages:
            error, partition = message.error(), (message.topic(), message.partition())
            if error is None:
                records.append(record_json(message))
                self.ends[partition] = message.offset() + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self.ends[partition] = message.offset()
            else:
                errors.append(str(error))
        assigned = [(p.topic, p.partition) for p in self.consumer.assignment()]
        self.ends = {partition: self.ends.get(partition, -1) for partition in assigned}
        positions = [offset_json(*p, offset) for p, offset in self.ends.items()]
        return {"records": records, "errors": errors, "positions": positions}
