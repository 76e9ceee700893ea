/* The native method of Shapes.java, which calls back into Java. */
#include <jni.h>

JNIEXPORT void JNICALL Java_Shapes_throughC(JNIEnv *java, jclass shapes)
{
    static jmethodID witness;

    witness = witness ?: (*java)->GetStaticMethodID(java, shapes, "witness", "()V");
    (*java)->CallStaticVoidMethod(java, shapes, witness);
    (*java)->ExceptionCheck(java);
}
