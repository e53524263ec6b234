import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.net.URI;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.message.BinaryMessageDecoder;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Prints the changes in an avro topic, whether its schemas are in Kafka or in a registry. */
public class ReadAvro {
  static final String USAGE = "usage: ReadAvro --topic=cdc.shop[,...] [--table=orders] [--kafka=localhost:9092] [--group=NAME]"
      + " [--schemas=cdc-schemas] [--registry=http://localhost:8081] [--exit-at-end]";
  static final Set<String> WHOLE_ROWS = Set.of("INSERT", "UPDATE", "DELETE", "SNAPSHOT");
  static final ObjectMapper JSON = new ObjectMapper();
  static final PrintStream OUT = new PrintStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out)), false, UTF_8);

  public static void main(String[] args) throws IOException {
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    Map<String, String> options = options(args);
    Map<String, Object> group = Map.of("group.id", options.get("--group"), "auto.offset.reset", "earliest");
    try (OUT;
        var consumer = consumer(options.get("--kafka"), group);
        var decoder = new Decoder(options.get("--kafka"), options.get("--schemas"), options.get("--registry"))) {
      consumer.subscribe(List.of(options.get("--topic").split(",")));
      while (options.get("--exit-at-end") == null || !atEnd(consumer)) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          if (!header(record, "tidemark.format").equals("avro/1")) {
            throw new IOException(record.topic() + " has a record in the format " + header(record, "tidemark.format"));
          }
          GenericRecord change = decoder.decode(record.value());
          String table = change.getSchema().getField("logicalTable").getProp("mysqlName");
          if (options.get("--table") == null || table.equals(options.get("--table"))) {
            print(header(record, "tidemark.id"), table, change);
          }
        }
        if (OUT.checkError()) { // which flushes
          throw new IOException("cannot write to standard output");
        }
        consumer.commitSync();
      }
    }
  }

  static KafkaConsumer<String, byte[]> consumer(String kafka, Map<String, Object> more) {
    var settings = new HashMap<>(more);
    settings.put("bootstrap.servers", kafka);
    settings.put("isolation.level", "read_committed");
    settings.put("enable.auto.commit", false);
    settings.put("allow.auto.create.topics", false);
    return new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer());
  }

  static boolean atEnd(KafkaConsumer<?, ?> consumer) {
    Set<TopicPartition> partitions = consumer.assignment();
    return !partitions.isEmpty() && partitions.stream().allMatch(p -> consumer.currentLag(p).orElse(1) <= 0);
  }

  static String header(ConsumerRecord<?, ?> record, String name) {
    var header = record.headers().lastHeader(name);
    return header == null ? "" : new String(header.value(), UTF_8);
  }

  /** Reads each record with the schema of its own table. */
  static class Decoder implements AutoCloseable {
    final GenericData model = new GenericData();
    final Map<Integer, GenericDatumReader<GenericRecord>> byId = new HashMap<>();
    final Map<String, BinaryMessageDecoder<GenericRecord>> byFingerprint = new HashMap<>();
    final KafkaConsumer<String, byte[]> schemas;
    final String registry;

    Decoder(String kafka, String schemasTopic, String registry) {
      this.registry = registry;
      schemas = consumer(kafka, Map.of("auto.offset.reset", "earliest"));
      schemas.assign(List.of(new TopicPartition(schemasTopic, 0)));
      // Without these, a decimal is bytes and a date is a number.
      List.of(new Conversions.DecimalConversion(), new TimeConversions.DateConversion(), new TimeConversions.TimeMicrosConversion(),
          new TimeConversions.TimestampMicrosConversion(), new TimeConversions.LocalTimestampMicrosConversion())
          .forEach(model::addLogicalTypeConversion);
    }

    GenericRecord decode(byte[] value) throws IOException {
      if (value[0] != 0) {
        return fromKafka("avro/" + HexFormat.of().formatHex(value, 2, 10)).decode(value);
      }
      return fromRegistry(ByteBuffer.wrap(value).getInt(1)).read(null, DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, null));
    }

    BinaryMessageDecoder<GenericRecord> fromKafka(String key) throws IOException {
      Instant deadline = Instant.now().plusSeconds(60);
      while (!byFingerprint.containsKey(key)) {
        if (Instant.now().isAfter(deadline)) {
          throw new IOException("the schema " + key + " is not in " + schemas.assignment() + ": check --schemas");
        }
        for (var record : schemas.poll(Duration.ofSeconds(1))) {
          if (record.key().startsWith("avro/")) {
            Schema schema = new Schema.Parser().parse(new String(record.value(), UTF_8));
            byFingerprint.put(record.key(), new BinaryMessageDecoder<>(model, schema));
          }
        }
      }
      return byFingerprint.get(key);
    }

    GenericDatumReader<GenericRecord> fromRegistry(int id) throws IOException {
      if (!byId.containsKey(id)) {
        try (var answer = URI.create(registry + "/schemas/ids/" + id).toURL().openStream()) {
          Schema schema = new Schema.Parser().parse(JSON.readTree(answer).get("schema").asText());
          byId.put(id, new GenericDatumReader<>(schema, schema, model));
        }
      }
      return byId.get(id);
    }

    @Override
    public void close() {
      schemas.close();
    }
  }

  static void print(String id, String table, GenericRecord change) throws IOException {
    if (!WHOLE_ROWS.contains(change.get("op").toString())) {
      throw new IOException("change " + id + " is " + change.get("op") + ", not a whole row: see docs/consumers.md");
    }
    var line = new LinkedHashMap<String, Object>();
    line.put("id", id);
    line.put("database", change.get("database").toString());
    line.put("table", table);
    line.put("before", printable(change.get("before")));
    line.put("after", printable(change.get("after")));
    OUT.println(JSON.writeValueAsString(line));
  }

  static Object printable(Object value) {
    if (value instanceof GenericRecord row) {
      var columns = new LinkedHashMap<String, Object>();
      row.getSchema().getFields().forEach(field -> columns.put(field.getProp("mysqlName"), printable(row.get(field.pos()))));
      return columns;
    } else if (value instanceof BigDecimal decimal) {
      return decimal.toPlainString();
    } else if (value instanceof LocalDateTime time) {
      return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(time);
    } else if (value instanceof LocalTime time) {
      return DateTimeFormatter.ISO_LOCAL_TIME.format(time);
    }
    // Jackson writes bytes as base64.
    return value == null || value instanceof Number || value instanceof ByteBuffer ? value : value.toString();
  }

  static Map<String, String> options(String[] args) {
    var options = new HashMap<>(Map.of("--kafka", "localhost:9092", "--group", "tidemark-example-java",
        "--schemas", "cdc-schemas", "--registry", "http://localhost:8081"));
    List.of("--topic", "--table", "--exit-at-end").forEach(name -> options.put(name, null));
    int known = options.size();
    for (String arg : args) {
      String[] parts = arg.split("=", 2);
      options.put(parts[0], parts.length == 2 ? parts[1] : "");
    }
    if (options.size() > known || options.get("--topic") == null) {
      System.err.println(USAGE);
      System.exit(2);
    }
    return options;
  }
}
