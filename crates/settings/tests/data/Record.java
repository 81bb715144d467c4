// Records what a real broker answers, for tests/topics.rs. The broker's server.properties must hold
// log.retention.hours=2, log.roll.ms=5000, log.roll.hours=3 and message.max.bytes=2000000.
//
//     java -cp 'KAFKA/libs/*' Record.java HOST:PORT > kafka-4.4.tsv
import java.util.*;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.common.config.ConfigResource;

public class Record {
    static final List<String> PROBES = List.of("", "-3", "-2", "-1", "0", "1", " 4 ", "10", "18", "23", "0.5",
        "1048576", "2147483647", "2147483648", "TRUE", "false", "compact, delete", "compact,compact", "compact,",
        "Compact", "zstd", "ZSTD", "LogAppendTime", "*", "0:1,1:2", "*,0:1");

    public static void main(String[] args) throws Exception {
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            var own = Map.of("cleanup.policy", "compact, delete", "min.cleanable.dirty.ratio", "1", "segment.ms", "7");
            var created = admin.createTopics(List.of(new NewTopic("t", 1, (short) 1).configs(own)));
            var keys = new TreeSet<>(created.config("t").get().entries().stream().map(ConfigEntry::name).toList());
            for (String key : keys) {
                System.out.println("accepts\t" + key + "\t" + String.join("|", accepted(admin, key)));
            }
            System.out.println("probes\t" + String.join("|", PROBES));
            describe(admin, new ConfigResource(ConfigResource.Type.TOPIC, "t"));
        }
    }

    static List<String> accepted(Admin admin, String key) throws InterruptedException {
        var topics = PROBES.stream()
            .map(probe -> new NewTopic("p" + PROBES.indexOf(probe), 1, (short) 1).configs(Map.of(key, probe)));
        var results = admin.createTopics(topics.toList(), new CreateTopicsOptions().validateOnly(true)).values();
        var accepted = new ArrayList<String>();
        for (String probe : PROBES) {
            try {
                results.get("p" + PROBES.indexOf(probe)).get();
                accepted.add(probe);
            } catch (ExecutionException refused) {
                // Left out of the list.
            }
        }
        return accepted;
    }

    static void describe(Admin admin, ConfigResource topic) throws Exception {
        var options = new DescribeConfigsOptions().includeSynonyms(true);
        var config = admin.describeConfigs(List.of(topic), options).all().get().get(topic);
        config.entries().stream().sorted(Comparator.comparing(ConfigEntry::name)).forEach(entry -> {
            var synonyms = entry.synonyms().stream().map(s -> s.source() + ":" + s.name() + "=" + s.value());
            System.out.println(String.join("\t", "describes", entry.name(), entry.type().name(), entry.value(),
                entry.source().name(), synonyms.toList().toString()));
        });
    }
}
