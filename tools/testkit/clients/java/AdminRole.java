import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.ElectionNotNeededException;

final class AdminRole implements Main.Role {
    private final Admin admin;

    AdminRole(Map<String, Object> properties) {
        admin = Admin.create(properties);
    }

    @Override
    public Object call(String op, JsonNode args) throws Exception {
        String name = args.path("name").asText();
        return switch (op) {
            case "createTopic" -> admin.createTopics(List.of(newTopic(name, args))).all().get();
            case "deleteTopic" -> admin.deleteTopics(List.of(name)).all().get();
            case "growTopic" -> admin.createPartitions(
                    Map.of(name, NewPartitions.increaseTo(args.get("partitions").asInt()))).all().get();
            case "listTopics" -> admin.listTopics().names().get();
            case "describeTopic" -> toJson(admin.describeTopics(List.of(name)).allTopicNames().get().get(name));
            case "describeConfigs" -> describeConfigs(resource(name, args));
            case "alterConfigs" -> alterConfigs(resource(name, args), Json.strings(args.get("changes")));
            case "deleteRecords" -> admin.deleteRecords(Json.readOffsets(args, RecordsToDelete::beforeOffset)).all().get();
            case "endOffsets" -> Json.writeOffsets(
                    admin.listOffsets(Json.readOffsets(args, any -> OffsetSpec.latest())).all().get(),
                    found -> found.offset());
            case "clusterId" -> admin.describeCluster().clusterId().get();
            case "reassign" -> admin.alterPartitionReassignments(Map.of(Json.partition(args),
                    Optional.of(new NewPartitionReassignment(ids(args.get("replicas")))))).all().get();
            case "electLeader" -> elect(ElectionType.valueOf(args.get("type").asText()), Json.partition(args));
            case "groupOffsets" -> Json.writeOffsets(
                    admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get(), OffsetAndMetadata::offset);
            case "alterGroupOffsets" -> admin.alterConsumerGroupOffsets(
                    name, Json.readOffsets(args.get("offsets"), OffsetAndMetadata::new)).all().get();
            case "close" -> {
                admin.close(Duration.ZERO);
                yield null;
            }
            default -> throw new IllegalArgumentException("an admin cannot " + op);
        };
    }

    private static NewTopic newTopic(String name, JsonNode args) {
        Map<Integer, List<Integer>> assignment = new HashMap<>();
        args.get("assignment").forEach(replicas -> assignment.put(assignment.size(), ids(replicas)));
        NewTopic topic = assignment.isEmpty()
                ? new NewTopic(name, args.get("partitions").asInt(), args.get("replication").shortValue())
                : new NewTopic(name, assignment);
        return topic.configs(Json.strings(args.get("configs")));
    }

    private static List<Integer> ids(JsonNode array) {
        return Json.list(array, JsonNode::asInt);
    }

    private static ConfigResource resource(String name, JsonNode args) {
        return new ConfigResource(ConfigResource.Type.valueOf(args.get("type").asText()), name);
    }

    private static Object toJson(TopicDescription topic) {
        List<Object> partitions = new ArrayList<>();
        topic.partitions().forEach(partition -> partitions.add(Json.object(
                "leader", partition.leader() == null || partition.leader().id() < 0 ? null : partition.leader().id(),
                "replicas", partition.replicas().stream().map(Node::id).toList(),
                "isr", partition.isr().stream().map(Node::id).toList())));
        boolean hasId = topic.topicId() != null && !topic.topicId().equals(Uuid.ZERO_UUID);
        return Json.object("id", hasId ? topic.topicId().toString() : null, "partitions", partitions);
    }

    private Object describeConfigs(ConfigResource resource) throws Exception {
        Map<String, Object> configs = new HashMap<>();
        for (ConfigEntry entry : admin.describeConfigs(List.of(resource)).all().get().get(resource).entries()) {
            configs.put(entry.name(), Json.object("value", entry.value(), "source", entry.source().name()));
        }
        return configs;
    }

    private Object alterConfigs(ConfigResource resource, Map<String, String> changes) throws Exception {
        List<AlterConfigOp> ops = new ArrayList<>();
        changes.forEach((key, value) -> ops.add(new AlterConfigOp(
                new ConfigEntry(key, value), value == null ? AlterConfigOp.OpType.DELETE : AlterConfigOp.OpType.SET)));
        return admin.incrementalAlterConfigs(Map.of(resource, ops)).all().get();
    }

    private Object elect(ElectionType type, TopicPartition partition) throws Exception {
        KafkaFuture<Void> election = admin.electLeaders(type, Set.of(partition)).all();
        try {
            return election.get();
        } catch (ExecutionException error) {
            if (error.getCause() instanceof ElectionNotNeededException) return null;
            throw error;
        }
    }
}
