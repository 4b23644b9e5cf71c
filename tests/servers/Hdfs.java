import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** A new file system of one NameNode and one DataNode, as hdfs-site.xml describes them. */
public class Hdfs {
    public static void main(String[] arguments) throws Exception {
        org.apache.log4j.BasicConfigurator.configure();
        org.apache.log4j.Logger.getRootLogger().setLevel(org.apache.log4j.Level.WARN);
        // Two daemons in one process would otherwise fight over the names of their metrics.
        DefaultMetricsSystem.setMiniClusterMode(true);
        // Each daemon insists on the folder of its web pages, which may be empty.
        for (String pages : new String[] {"hdfs", "datanode", "static"}) {
            new File("webapps", pages).mkdirs();
        }

        Configuration configuration = new HdfsConfiguration();
        NameNode.format(configuration);
        NameNode nameNode = new NameNode(configuration);
        DataNode.createDataNode(null, configuration);
        while (nameNode.isInSafeMode() || nameNode.getNamesystem().getNumLiveDataNodes() < 1) {
            Thread.sleep(200);
        }
        System.out.println("HDFS is up.");
        nameNode.join();
    }
}
