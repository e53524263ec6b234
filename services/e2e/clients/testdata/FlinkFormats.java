import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.io.PrintWriter;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import java.util.*;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.conversion.DataStructureConverter;
import org.apache.flink.table.data.conversion.DataStructureConverters;
import org.apache.flink.table.factories.DeserializationFormatFactory;
import org.apache.flink.table.factories.FactoryUtil;
import org.apache.flink.table.runtime.connector.source.ScanRuntimeProviderContext;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Reads topics with Flink's deserializers, made from a table's options as Flink SQL makes them.
 * The arguments are the broker and a JSON file of jobs. Each job writes a line for each record
 * that gives rows or an exception.
 */
public class FlinkFormats {
  static final ObjectMapper JSON = new ObjectMapper();
  static final ClassLoader LOADER = FlinkFormats.class.getClassLoader();

  public record Column(String name, String type) {}

  public record Table(List<Column> columns, Map<String, String> options) {}

  public record Job(String topic, String format, TreeMap<String, Table> tables, String output) {}

  record Reader(String table, DeserializationSchema<RowData> rows, DataStructureConverter<Object, Object> converter) {}

  public static void main(String[] args) throws Exception {
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "isolation.level", "read_committed", "fetch.max.wait.ms", 10);
    try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      for (Job job : JSON.readValue(new File(args[1]), Job[].class)) {
        try (var out = new PrintWriter(job.output(), StandardCharsets.UTF_8)) {
          run(consumer, job, out);
        }
      }
    }
  }

  static void run(KafkaConsumer<byte[], byte[]> consumer, Job job, PrintWriter out) throws Exception {
    var readers = new TreeMap<String, Reader>();
    for (var table : job.tables().entrySet()) {
      readers.put(table.getKey(), reader(job.format(), table.getKey(), table.getValue()));
    }
    var partitions = consumer.partitionsFor(job.topic()).stream().map(p -> new TopicPartition(p.topic(), p.partition())).toList();
    consumer.assign(partitions);
    consumer.seekToBeginning(partitions);
    var ends = consumer.endOffsets(partitions);
    while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
      for (var record : consumer.poll(Duration.ofMillis(100))) {
        // A record of no listed table still goes to a deserializer, which must deal with it.
        read(readers.getOrDefault(tableOf(record.value()), readers.firstEntry().getValue()), record, out);
      }
    }
  }

  static Reader reader(String format, String name, Table table) throws Exception {
    DataType type = DataTypes.ROW(table.columns().stream()
        .map(c -> DataTypes.FIELD(c.name(), DataTypes.of(LogicalTypeParser.parse(c.type(), LOADER)))).toList());
    var rows = FactoryUtil.discoverFactory(LOADER, DeserializationFormatFactory.class, format)
        .createDecodingFormat(null, Configuration.fromMap(table.options()))
        .createRuntimeDecoder(ScanRuntimeProviderContext.INSTANCE, type);
    rows.open(null);
    var converter = DataStructureConverters.getConverter(type);
    converter.open(LOADER);
    return new Reader(name, rows, converter);
  }

  static String tableOf(byte[] value) throws IOException {
    if (value == null) {
      return "";
    }
    JsonNode message = JSON.readTree(value);
    message = message.has("payload") ? message.get("payload") : message;
    return (message.has("source") ? message.get("source") : message).path("table").asText();
  }

  static void read(Reader reader, ConsumerRecord<byte[], byte[]> record, PrintWriter out) throws IOException {
    var line = new LinkedHashMap<String, Object>();
    try {
      var rows = new ArrayList<RowData>();
      reader.rows().deserialize(record.value(), new ListCollector<>(rows));
      for (RowData row : rows) {
        boolean adds = row.getRowKind() == RowKind.INSERT || row.getRowKind() == RowKind.UPDATE_AFTER;
        if (line.put(adds ? "after" : "before", plain(reader.converter().toExternal(row))) != null) {
          throw new IllegalStateException("a record gave more than one change");
        }
      }
    } catch (IOException e) {
      Throwable cause = e;
      while (cause.getCause() != null) {
        cause = cause.getCause();
      }
      line.put("error", cause.toString());
    }
    if (!line.isEmpty()) {
      line.put("id", new String(record.headers().lastHeader("tidemark.id").value(), StandardCharsets.UTF_8));
      line.put("table", reader.table());
      out.println(JSON.writeValueAsString(line));
    }
  }

  /** Returns what Jackson can write without loss. It writes bytes as base64. */
  static Object plain(Object value) {
    if (value instanceof Row row) {
      var fields = new LinkedHashMap<String, Object>();
      row.getFieldNames(true).forEach(name -> fields.put(name, plain(row.getField(name))));
      return fields;
    } else if (value instanceof BigDecimal number) {
      return number.toPlainString();
    } else if (value instanceof LocalDateTime time) {
      return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(time);
    } else if (value instanceof LocalTime time) {
      return DateTimeFormatter.ISO_LOCAL_TIME.format(time);
    }
    return value == null || value instanceof byte[] || value instanceof Integer ? value : value.toString();
  }
}
