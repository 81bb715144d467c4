import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Serves the protocol of ../README.md with Kafka's Java client. */
public final class Main {
    interface Role {
        Object call(String op, JsonNode args) throws Exception;
    }

    private static final ObjectMapper MAPPER = new ObjectMapper();
    private static final Map<Long, Role> HANDLES = new ConcurrentHashMap<>();

    public static void main(String[] arguments) throws IOException {
        ExecutorService threads = Executors.newCachedThreadPool();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            JsonNode request = MAPPER.readTree(line);
            threads.execute(() -> answer(request));
        }
        System.exit(0);
    }

    /** An exception and its causes, on one line. */
    static String describe(Throwable error) {
        Throwable cause = error.getCause();
        if (error instanceof ExecutionException && cause != null) return describe(cause);
        String text = error.getClass().getSimpleName() + ": " + error.getMessage();
        return cause == null ? text : text + "; " + describe(cause);
    }

    private static void answer(JsonNode request) {
        Map<String, Object> reply = new HashMap<>(Map.of("id", request.get("id")));
        try {
            reply.put("result", call(request.get("handle").asLong(), request.get("op").asText(), request.get("args")));
        } catch (Throwable error) {
            reply.put("error", describe(error));
        }
        try {
            byte[] line = MAPPER.writeValueAsBytes(reply);
            synchronized (System.out) {
                System.out.write(line);
                System.out.println();
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Kafka's client contacts only the token servers that a system property lists. */
    private static synchronized void allowTokenServer(Object url) {
        String key = "org.apache.kafka.sasl.oauthbearer.allowed.urls";
        if (url != null) System.setProperty(key, url + "," + System.getProperty(key, ""));
    }

    private static Object call(long handle, String op, JsonNode args) throws Exception {
        if (op.equals("close")) return HANDLES.remove(handle).call(op, args);
        if (!op.equals("open")) return HANDLES.get(handle).call(op, args);
        Map<String, Object> properties = new HashMap<>(Json.strings(args.get("properties")));
        allowTokenServer(properties.get("sasl.oauthbearer.token.endpoint.url"));
        HANDLES.put(handle, switch (args.get("role").asText()) {
            case "producer" -> new ProducerRole(properties);
            case "consumer" -> new ConsumerRole(properties);
            case "share" -> new ShareRole(properties);
            default -> new AdminRole(properties);
        });
        return null;
    }
}
