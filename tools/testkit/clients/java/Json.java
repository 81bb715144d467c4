import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.LongFunction;
import org.apache.kafka.common.TopicPartition;

/** Converts between the protocol's values and Kafka's. */
final class Json {
    /** An object from alternating keys and values. Values may be null. */
    static Map<String, Object> object(Object... pairs) {
        Map<String, Object> object = new HashMap<>();
        for (int i = 0; i < pairs.length; i += 2) object.put((String) pairs[i], pairs[i + 1]);
        return object;
    }

    static <T> List<T> list(JsonNode array, Function<JsonNode, T> convert) {
        List<T> list = new ArrayList<>();
        array.forEach(item -> list.add(convert.apply(item)));
        return list;
    }

    static Map<String, String> strings(JsonNode object) {
        Map<String, String> strings = new HashMap<>();
        object.properties().forEach(entry -> strings.put(entry.getKey(), entry.getValue().textValue()));
        return strings;
    }

    static TopicPartition partition(JsonNode object) {
        return new TopicPartition(object.get("topic").asText(), object.get("partition").asInt());
    }

    static <T> Map<TopicPartition, T> readOffsets(JsonNode array, LongFunction<T> convert) {
        Map<TopicPartition, T> offsets = new HashMap<>();
        array.forEach(item -> offsets.put(partition(item), convert.apply(item.get("offset").asLong())));
        return offsets;
    }

    static Object offset(TopicPartition partition, Long offset) {
        return object("topic", partition.topic(), "partition", partition.partition(), "offset", offset);
    }

    static <T> List<Object> writeOffsets(Map<TopicPartition, T> offsets, Function<T, Long> convert) {
        List<Object> list = new ArrayList<>();
        offsets.forEach((partition, value) -> list.add(offset(partition, value == null ? null : convert.apply(value))));
        return list;
    }
}
