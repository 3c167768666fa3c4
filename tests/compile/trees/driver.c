/* Runs a library where there is no Python: `LIBRARY=model.so driver < rows > answers`, as raw doubles.
 * Its exit code is the CPU path that the library chose. It has no start files, as zig builds those slowly. */
#include <stddef.h>

void *dlopen(const char *, int), *dlsym(void *, const char *);
long read(int, void *, size_t), write(int, const void *, size_t);
char *getenv(const char *);
void _exit(int);

static double row[4096];

#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
    void *library = dlopen(getenv("LIBRARY"), 2);
    if (!library) _exit(100);
    int inputs = ((int (*)(void))dlsym(library, "get_num_feature"))();
    while (read(0, row, inputs * sizeof(double)) > 0) {
        double answer = ((double (*)(double *))dlsym(library, "millside_predict_one"))(row);
        write(1, &answer, sizeof answer);
    }
    _exit(((int (*)(void))dlsym(library, "millside_best_path"))());
}
