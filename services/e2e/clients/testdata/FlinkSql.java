import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs SQL scripts on a local Flink, as its SQL client would. The argument is a JSON file of jobs.
 * A job's options are set on the script's table, and its output is the rows that the query ends with.
 */
public class FlinkSql {
  static final Pattern SET = Pattern.compile("SET '(.*)' = '(.*)'");
  static final Pattern CREATE_TABLE = Pattern.compile("CREATE TABLE (\\w+)");

  public record Job(String script, Map<String, String> options, String output) {}

  public static void main(String[] args) throws Exception {
    for (Job job : new ObjectMapper().readValue(new File(args[0]), Job[].class)) {
      List<String> rows;
      try {
        rows = run(job);
      } catch (RuntimeException e) {
        Throwable cause = e;
        while (cause.getCause() != null) {
          cause = cause.getCause();
        }
        rows = List.of("FAILED: " + cause);
      }
      Files.write(Path.of(job.output()), rows);
    }
    System.exit(0);
  }

  static List<String> run(Job job) throws Exception {
    var flink = TableEnvironment.create(Configuration.fromMap(Map.of(
        "parallelism.default", "2", "restart-strategy.type", "none",
        "rest.bind-address", "127.0.0.1", "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1", "taskmanager.host", "127.0.0.1")));
    String options = job.options().entrySet().stream()
        .map(o -> "'" + o.getKey() + "' = '" + o.getValue() + "'").collect(Collectors.joining(", "));
    var rows = new ArrayList<String>();
    for (String text : Files.readString(Path.of(job.script())).replaceAll("(?m)^\\s*--.*", "").split(";\n")) {
      String statement = text.strip();
      Matcher set = SET.matcher(statement), table = CREATE_TABLE.matcher(statement);
      if (set.matches()) {
        flink.getConfig().set(set.group(1), set.group(2));
        continue;
      }
      var result = flink.executeSql(statement);
      if (table.lookingAt()) {
        flink.executeSql("ALTER TABLE " + table.group(1) + " SET (" + options + ")");
      } else if (statement.startsWith("SELECT")) {
        result.collect().forEachRemaining(row -> apply(rows, row));
      }
    }
    Collections.sort(rows);
    return rows;
  }

  static void apply(List<String> rows, Row row) {
    String text = IntStream.range(0, row.getArity()).mapToObj(i -> String.valueOf(row.getField(i))).collect(Collectors.joining(" "));
    if (row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER) {
      rows.add(text);
    } else if (!rows.remove(text)) {
      throw new IllegalStateException("the query took back a row that it had not given: " + text);
    }
  }
}
