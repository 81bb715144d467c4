package org.apache.kafka.connect.mirror;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.utils.Utils;

/**
 * Prints what MirrorMaker 2 makes of a file, as lines of FLOW, KIND, NAME and VALUE with tabs between. The further
 * arguments are names, each tried as a topic and as a group. It connects to nothing.
 */
public final class Flows {
    public static void main(String[] args) throws Exception {
        MirrorMakerConfig file = new MirrorMakerConfig(Utils.propsToStringMap(Utils.loadProps(args[0])));
        List<String> names = Arrays.asList(args).subList(1, args.length);
        for (SourceAndTarget flow : file.clusterPairs()) {
            Map<String, String> given = file.connectorBaseConfig(flow, MirrorSourceConnector.class);
            MirrorSourceConfig source = new MirrorSourceConfig(given);
            if (!source.enabled()) {
                continue;
            }
            MirrorSourceConfig.sourceConsumerConfig(given).forEach((key, value) -> print(flow, "consumer", key, value));
            MirrorSourceConnector connector = new MirrorSourceConnector(
                    flow, source.replicationPolicy(), source.topicFilter(), source.configPropertyFilter());
            GroupFilter groups = new MirrorCheckpointConfig(given).groupFilter();
            for (String name : names) {
                print(flow, "topic", name, connector.shouldReplicateTopic(name));
                print(flow, "group", name, groups.shouldReplicateGroup(name));
            }
        }
    }

    private static void print(SourceAndTarget flow, String kind, String name, Object value) {
        System.out.println(flow.source() + "-to-" + flow.target() + "\t" + kind + "\t" + name + "\t" + value);
    }
}
