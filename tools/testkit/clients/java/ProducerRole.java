import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.ByteArraySerializer;

final class ProducerRole implements Main.Role {
    private final KafkaProducer<byte[], byte[]> producer;

    ProducerRole(Map<String, Object> properties) {
        producer = new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer());
        if (properties.containsKey("transactional.id")) producer.initTransactions();
    }

    @Override
    public Object call(String op, JsonNode args) throws Exception {
        switch (op) {
            case "send" -> {
                return send(args.get("topic").asText(), args.get("records"));
            }
            case "begin" -> producer.beginTransaction();
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            case "close" -> producer.close(Duration.ZERO);
            default -> throw new IllegalArgumentException("a producer cannot " + op);
        }
        return null;
    }

    private List<Object> send(String topic, JsonNode records) throws IOException, InterruptedException {
        List<Future<RecordMetadata>> futures = new ArrayList<>();
        for (JsonNode record : records) {
            try {
                futures.add(producer.send(toKafka(topic, record)));
            } catch (KafkaException error) {
                futures.add(CompletableFuture.failedFuture(error));
            }
        }
        producer.flush();
        List<Object> outcomes = new ArrayList<>();
        for (Future<RecordMetadata> future : futures) {
            try {
                outcomes.add(Map.of("Ok", future.get().offset()));
            } catch (ExecutionException error) {
                outcomes.add(Map.of("Err", Main.describe(error)));
            }
        }
        return outcomes;
    }

    private static ProducerRecord<byte[], byte[]> toKafka(String topic, JsonNode record) throws IOException {
        Long timestamp = record.hasNonNull("timestampMs") ? record.get("timestampMs").asLong() : null;
        var converted = new ProducerRecord<>(topic, record.get("partition").asInt(), timestamp,
                record.get("key").binaryValue(), record.get("value").binaryValue());
        for (JsonNode header : record.get("headers")) {
            converted.headers().add(header.get("key").asText(), header.get("value").binaryValue());
        }
        return converted;
    }
}
