import java.lang.management.ManagementFactory;
import java.math.BigInteger;
import java.security.MessageDigest;
import java.util.*;
import java.util.zip.*;
import javax.crypto.Cipher;
import javax.crypto.spec.*;

/** Work that HotSpot does in stubs written by hand. Each kind has a caller of its own. */
public class Intrinsics {
    static final byte[] data = new byte[4096], other = new byte[4096], key = new byte[32];
    static final Object[] objects = new String[1024];
    static final BigInteger number = new BigInteger(2048, new Random(1)).setBit(0);
    static volatile double sink;
    static volatile Object kept;
    static long serial;

    static void digest(String name) throws Exception {
        MessageDigest digest = MessageDigest.getInstance(name);
        digest.update(data, 0, 200);
        kept = digest.digest(data);
    }

    static void encrypt(String name, java.security.spec.AlgorithmParameterSpec start) throws Exception {
        Cipher cipher = ciphers.get(name);
        if (cipher == null) ciphers.put(name, cipher = Cipher.getInstance(name));
        cipher.init(name.contains("CBC") ? 1 + (int) (serial & 1) : 1, new SecretKeySpec(key, name.split("[/-]")[0]), start);
        kept = cipher.doFinal(data);
    }

    static final Map<String, Cipher> ciphers = new HashMap<>();

    static byte[] nonce(int size) {
        return java.nio.ByteBuffer.allocate(size).putLong(++serial).array();
    }

    static void check(Checksum sum) {
        sum.update(data, 0, data.length);
        sink = sum.getValue();
    }

    static void md5() throws Exception { digest("MD5"); }
    static void sha1() throws Exception { digest("SHA-1"); }
    static void sha256() throws Exception { digest("SHA-256"); }
    static void sha512() throws Exception { digest("SHA-512"); }
    static void sha3() throws Exception { digest("SHA3-256"); }
    static void ecb() throws Exception { encrypt("AES/ECB/NoPadding", null); }
    static void cbc() throws Exception { encrypt("AES/CBC/NoPadding", new IvParameterSpec(nonce(16))); }
    static void ctr() throws Exception { encrypt("AES/CTR/NoPadding", new IvParameterSpec(nonce(16))); }
    // No CPU has a stub for this mode, so it goes block by block.
    static void ofb() throws Exception { encrypt("AES/OFB/NoPadding", new IvParameterSpec(nonce(16))); }
    static void gcm() throws Exception { encrypt("AES/GCM/NoPadding", new GCMParameterSpec(128, nonce(12))); }
    static void chacha() throws Exception { encrypt("ChaCha20-Poly1305", new IvParameterSpec(nonce(12))); }
    static void crc32() { check(new CRC32()); }
    static void crc32c() { check(new CRC32C()); }
    static void adler32() { check(new Adler32()); }
    static void base64() { kept = Base64.getDecoder().decode(Base64.getEncoder().encode(data)); }
    static void multiply() { kept = number.multiply(number.negate()).shiftLeft(5).shiftRight(7); }
    static void power() { kept = number.shiftRight(9).modPow(BigInteger.valueOf(65537), number); }
    static void mismatch() { sink = Arrays.mismatch(data, other); }
    static void fill() { Arrays.fill(other, (byte) 0); }

    static void copy() {
        System.arraycopy(other, 0, other, 3, 4000);
        System.arraycopy(data, 0, other, 0, 4096);
        System.arraycopy(objects, 0, objects, 1, 1000);
        kept = Arrays.copyOf(objects, 1000, Comparable[].class);
    }

    static void maths() {
        double x = 1 + ++serial % 100;
        sink = Math.sin(x) + Math.cos(x) + Math.tan(x) + Math.exp(x) + Math.log(x) + Math.log10(x) + Math.pow(x, 1.7) + x % 1.3;
    }

    interface Work { void run() throws Exception; }

    static void repeat(Work work, double seconds, int rounds) throws Exception {
        var threads = ManagementFactory.getThreadMXBean();
        for (long start = threads.getCurrentThreadCpuTime(); rounds-- > 0 || threads.getCurrentThreadCpuTime() - start < 1e9 * seconds;)
            for (int i = 0; i < 20; i++) work.run();
    }

    static void all(double seconds, int rounds) throws Exception {
        Work[] kinds = {
            Intrinsics::md5, Intrinsics::sha1, Intrinsics::sha256, Intrinsics::sha512, Intrinsics::sha3,
            Intrinsics::ecb, Intrinsics::cbc, Intrinsics::ctr, Intrinsics::ofb, Intrinsics::gcm, Intrinsics::chacha,
            Intrinsics::crc32, Intrinsics::crc32c, Intrinsics::adler32, Intrinsics::base64,
            Intrinsics::multiply, Intrinsics::power, Intrinsics::mismatch, Intrinsics::fill,
            Intrinsics::copy, Intrinsics::maths};
        for (Work work : kinds) repeat(work, seconds, rounds);
    }

    public static void main(String[] words) throws Exception {
        Arrays.fill(objects, "text");
        // Code is compiled after a number of calls, however slow the machine is.
        all(Double.parseDouble(words[0]), 20);
        System.out.println("ready");
        System.in.read();
        all(Double.parseDouble(words[1]), 0);
    }
}
