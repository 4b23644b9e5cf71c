import java.net.InetAddress;
import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.thrift.TUGIContainingTransport;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/**
 * Hive's metastore on the port that its argument names. Hive's own launcher listens on every
 * interface, so this one serves the same handler on loopback.
 */
public class Metastore {
    public static void main(String[] arguments) throws Exception {
        HiveConf configuration = new HiveConf(HiveMetaStore.HMSHandler.class);
        IHMSHandler plain = new HiveMetaStore.HMSHandler("metastore", configuration, false);
        IHMSHandler handler = HiveMetaStore.newRetryingHMSHandler(plain, configuration);

        int port = Integer.parseInt(arguments[0]);
        InetSocketAddress address = new InetSocketAddress(InetAddress.getLoopbackAddress(), port);
        TThreadPoolServer.Args server = new TThreadPoolServer.Args(new TServerSocket(address));
        // With these two, the metastore changes files as the user whom its client names.
        server.processor(new TUGIBasedProcessor<>(handler));
        server.transportFactory(new TUGIContainingTransport.Factory());

        System.out.println("The metastore is up.");
        new TThreadPoolServer(server).serve();
    }
}
