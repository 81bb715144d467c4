import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

final class ShareRole implements Main.Role {
    private final KafkaShareConsumer<byte[], byte[]> consumer;
    private final List<ConsumerRecord<byte[], byte[]>> held = new ArrayList<>();

    ShareRole(Map<String, Object> properties) {
        consumer = new KafkaShareConsumer<>(properties, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    @Override
    public Object call(String op, JsonNode args) {
        switch (op) {
            case "poll" -> {
                held.clear();
                consumer.poll(Duration.ofMillis(100)).forEach(held::add);
                return held.stream().map(record -> Json.object("partition", record.partition(), "offset", record.offset(),
                        "deliveryCount", record.deliveryCount().orElseThrow())).toList();
            }
            case "acknowledge" -> {
                for (int i = 0; i < held.size(); i++) {
                    consumer.acknowledge(held.get(i), AcknowledgeType.valueOf(args.get(i).asText()));
                }
                consumer.commitSync().values().forEach(failure -> failure.ifPresent(error -> { throw error; }));
            }
            case "subscribe" -> consumer.subscribe(Json.list(args, JsonNode::asText));
            case "close" -> consumer.close(Duration.ofSeconds(5));
            default -> throw new IllegalArgumentException("a share consumer cannot " + op);
        }
        return null;
    }
}
