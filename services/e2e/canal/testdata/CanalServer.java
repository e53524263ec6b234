import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONWriter;
import com.alibaba.otter.canal.common.utils.JsonUtils;
import com.alibaba.otter.canal.connector.core.producer.MQDestination;
import com.alibaba.otter.canal.connector.core.util.Callback;
import com.alibaba.otter.canal.connector.kafka.producer.CanalKafkaProducer;
import com.alibaba.otter.canal.instance.core.CanalInstance;
import com.alibaba.otter.canal.instance.core.CanalMQConfig;
import com.alibaba.otter.canal.instance.manager.CanalInstanceWithManager;
import com.alibaba.otter.canal.instance.manager.model.Canal;
import com.alibaba.otter.canal.instance.manager.model.CanalParameter;
import com.alibaba.otter.canal.protocol.ClientIdentity;
import com.alibaba.otter.canal.protocol.Message;
import com.alibaba.otter.canal.protocol.position.LogPosition;
import com.alibaba.otter.canal.server.CanalMQStarter;
import com.alibaba.otter.canal.server.embedded.CanalServerWithEmbedded;
import java.io.File;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;

/** Runs Canal's own server and Kafka producer, as the JSON file in its argument says. */
public class CanalServer {
  public static class Config {
    public String kafka, dir;
    public boolean databaseHash;
    public List<Destination> destinations;
  }

  public static class Destination {
    public String name, user, password, filter, position, partitionHash;
    public int port, partitions;
    public boolean gtid;
    /** Unless empty, only stallAfter entries are delivered from the one that holds this text on. */
    public String stallAt;
    public int stallAfter;
    boolean counting;
  }

  public static void main(String[] args) throws Exception {
    Config config = JSON.parseObject(Files.readString(Path.of(args[0])), Config.class);
    System.out.println("Java release " + Runtime.version().feature() + ".");
    Map<String, Destination> destinations = new HashMap<>();
    config.destinations.forEach(d -> destinations.put(d.name, d));
    CanalServerWithEmbedded server = CanalServerWithEmbedded.instance();
    server.setCanalInstanceGenerator(name -> instance(config, destinations.get(name)));
    server.start();
    destinations.keySet().forEach(server::start);

    CanalKafkaProducer producer = new CanalKafkaProducer() {
      @Override
      public void send(MQDestination to, Message batch, Callback callback) {
        Destination d = destinations.get(to.getCanalDestination());
        d.counting |= !d.stallAt.isEmpty() && batch.getRawEntries().get(0).toStringUtf8().contains(d.stallAt);
        if (d.counting && d.stallAfter-- == 0) {
          stall(Path.of(config.dir, d.name), server.getCanalInstances().get(d.name));
        }
        super.send(to, batch, callback);
      }
    };
    Properties properties = new Properties();
    properties.put("kafka.bootstrap.servers", config.kafka);
    properties.put("kafka.linger.ms", "0");
    properties.put("canal.mq.canalBatchSize", "1");
    properties.put("canal.mq.database.hash", String.valueOf(config.databaseHash));
    producer.init(properties);
    new CanalMQStarter(producer).start(String.join(",", destinations.keySet()));
  }

  static CanalInstance instance(Config config, Destination d) {
    CanalParameter p = new CanalParameter();
    p.setDbAddresses(List.of(new InetSocketAddress("127.0.0.1", d.port)));
    p.setDbUsername(d.user);
    p.setDbPassword(d.password);
    p.setSlaveId(100_000L + config.destinations.indexOf(d));
    p.setPositions(List.of(d.position));
    p.setGtidEnable(d.gtid);
    p.setParallel(true);
    p.setDetectingEnable(false);
    p.setDataDir(config.dir);
    p.setMetaMode(CanalParameter.MetaMode.LOCAL_FILE);
    p.setIndexMode(CanalParameter.IndexMode.MEMORY_META_FAILBACK);
    // A batch then has one entry, so that a stall can fall between any two.
    p.setStorageBatchMode(d.stallAt.isEmpty() ? CanalParameter.BatchMode.MEMSIZE : CanalParameter.BatchMode.ITEMSIZE);
    Canal canal = new Canal();
    canal.setId(1L);
    canal.setName(d.name);
    canal.setCanalParameter(p);
    return new CanalInstanceWithManager(canal, d.filter) {
      {
        mqConfig = new CanalMQConfig();
        mqConfig.setTopic(d.name);
        mqConfig.setPartitionsNum(d.partitions);
        mqConfig.setPartitionHash(d.partitionHash);
      }
    };
  }

  /** Waits for meta.dat to catch up, writes the cursor as Canal does for ZooKeeper, and never returns. */
  static void stall(Path dir, CanalInstance instance) {
    try {
      var cursor = (LogPosition) instance.getMetaManager().getCursor(new ClientIdentity(instance.getDestination(), (short) 1001));
      File meta = dir.resolve("meta.dat").toFile();
      while (!meta.exists() || !Files.readString(meta.toPath()).contains("\"position\":" + cursor.getPostion().getPosition() + ",")) {
        Thread.sleep(100);
      }
      Files.write(dir.resolve("zookeeper"), JsonUtils.marshalToByte(cursor, JSONWriter.Feature.WriteClassName));
      Files.createFile(dir.resolve("stalled"));
      Thread.sleep(Long.MAX_VALUE);
    } catch (Exception e) {
      e.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
