import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.apache.avro.AvroRuntimeException;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;

/** For each line of a reader's schema, a writer's and a record in hexadecimal, prints the reader's last column. */
public class Resolve {
  public static void main(String[] args) throws Exception {
    var model = new GenericData();
    model.addLogicalTypeConversion(new Conversions.DecimalConversion());
    model.addLogicalTypeConversion(new TimeConversions.DateConversion());
    model.addLogicalTypeConversion(new TimeConversions.LocalTimestampMicrosConversion());
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      String[] parts = line.split("\t");
      var reader = new GenericDatumReader<GenericRecord>(new Schema.Parser().parse(parts[1]), new Schema.Parser().parse(parts[0]), model);
      try {
        var change = reader.read(null, DecoderFactory.get().binaryDecoder(HexFormat.of().parseHex(parts[2]), null));
        var row = (GenericRecord) change.get("after");
        int last = row.getSchema().getFields().size() - 1;
        boolean absent = ((GenericRecord) change.get("types")).get(last).toString().equals("ABSENT");
        Object value = row.get(last) instanceof ByteBuffer bytes ? StandardCharsets.ISO_8859_1.decode(bytes) : row.get(last);
        System.out.println(absent && value == null ? "absent" : value);
      } catch (AvroRuntimeException e) {
        System.out.println("fails");
      }
    }
  }
}
