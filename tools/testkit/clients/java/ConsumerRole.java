import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.OffsetAndTimestamp;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

final class ConsumerRole implements Main.Role {
    private static final long EARLIEST = -2;
    private static final long LATEST = -1;

    private final KafkaConsumer<byte[], byte[]> consumer;

    ConsumerRole(Map<String, Object> properties) {
        consumer = new KafkaConsumer<>(properties, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    @Override
    public Object call(String op, JsonNode args) {
        switch (op) {
            case "poll" -> {
                return poll();
            }
            case "listOffsets" -> {
                return listOffsets(Json.readOffsets(args, time -> time));
            }
            case "committed" -> {
                var partitions = Set.copyOf(Json.list(args, Json::partition));
                return Json.writeOffsets(consumer.committed(partitions), OffsetAndMetadata::offset);
            }
            case "commit" -> {
                if (args.isNull()) consumer.commitSync();
                else consumer.commitSync(Json.readOffsets(args, OffsetAndMetadata::new));
            }
            case "assign" -> assign(Json.readOffsets(args, offset -> offset));
            case "subscribe" -> consumer.subscribe(Json.list(args, JsonNode::asText));
            case "close" -> consumer.close(CloseOptions.timeout(Duration.ofSeconds(2)));
            default -> throw new IllegalArgumentException("a consumer cannot " + op);
        }
        return null;
    }

    private void assign(Map<TopicPartition, Long> offsets) {
        consumer.assign(offsets.keySet());
        offsets.forEach((partition, offset) -> {
            if (offset == EARLIEST) consumer.seekToBeginning(List.of(partition));
            else if (offset == LATEST) consumer.seekToEnd(List.of(partition));
            else consumer.seek(partition, offset);
        });
    }

    private Object listOffsets(Map<TopicPartition, Long> times) {
        Map<TopicPartition, Long> offsets = new HashMap<>();
        times.forEach((partition, time) -> {
            if (time == EARLIEST) offsets.putAll(consumer.beginningOffsets(List.of(partition)));
            else if (time == LATEST) offsets.putAll(consumer.endOffsets(List.of(partition)));
            else {
                OffsetAndTimestamp found = consumer.offsetsForTimes(Map.of(partition, time)).get(partition);
                offsets.put(partition, found == null ? null : found.offset());
            }
        });
        return Json.writeOffsets(offsets, offset -> offset);
    }

    private Object poll() {
        List<Object> records = new ArrayList<>();
        List<String> errors = new ArrayList<>();
        try {
            consumer.poll(Duration.ofMillis(100)).forEach(record -> records.add(toJson(record)));
        } catch (KafkaException error) {
            errors.add(Main.describe(error));
        }
        List<Object> positions = new ArrayList<>();
        for (TopicPartition partition : consumer.assignment()) {
            Long position = null;
            try {
                position = consumer.position(partition, Duration.ZERO);
            } catch (TimeoutException stillUnknown) {
                // A later poll reports it.
            } catch (KafkaException | IllegalStateException error) {
                errors.add(Main.describe(error));
            }
            positions.add(Json.offset(partition, position));
        }
        return Map.of("records", records, "errors", errors, "positions", positions);
    }

    private static Object toJson(ConsumerRecord<byte[], byte[]> record) {
        List<Object> headers = new ArrayList<>();
        record.headers().forEach(header -> headers.add(Json.object("key", header.key(), "value", header.value())));
        return Json.object("topic", record.topic(), "partition", record.partition(), "offset", record.offset(),
                "timestampMs", record.timestamp(), "key", record.key(), "value", record.value(),
                "headers", headers, "leaderEpoch", record.leaderEpoch().orElse(null));
    }
}
