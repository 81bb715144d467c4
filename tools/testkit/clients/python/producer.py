"""The producer role."""

from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from protocol import TIMEOUT_S, Json, decode


class ProducerRole:
    def __init__(self, properties: Json) -> None:
        self.producer = Producer({"queue.buffering.max.messages": 0, **properties})
        if "transactional.id" in properties:
            self.producer.init_transactions(TIMEOUT_S)

    def call(self, op: str, args: Json) -> Json:
        match op:
            case "send":
                return self.send(args["topic"], args["records"])
            case "begin":
                self.producer.begin_transaction()
            case "commit":
                self.producer.commit_transaction(TIMEOUT_S)
            case "abort":
                self.producer.abort_transaction(TIMEOUT_S)
            case "close":
                self.producer.purge(blocking=False)
            case _:
                raise ValueError(f"a producer cannot {op}")
        return None

    def send(self, topic: str, records: list[Json]) -> list[Json]:
        outcomes: list[Json] = [None] * len(records)

        def delivered(index: int, error: KafkaError | None, message: Message) -> None:
            offset = message.offset()
            known = offset if offset is not None and offset >= 0 else -1
            outcomes[index] = {"Ok": known} if error is None else {"Err": str(error)}

        for index, record in enumerate(records):
            headers: Json = [(h["key"], decode(h["value"])) for h in record["headers"]]
            try:
                self.producer.produce(
                    topic,
                    partition=record["partition"],
                    key=decode(record["key"]),
                    value=decode(record["value"]),
                    headers=headers,
                    timestamp=record["timestampMs"] or 0,
                    on_delivery=partial(delivered, index),
                )
            except KafkaException as error:
                outcomes[index] = {"Err": str(error)}
        while None in outcomes:
            self.producer.flush()
        return outcomes
