/* Rounds of allocate, send and free on two ranks. A stale registration would send old bytes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 5, SIZE = 4 << 20 };

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (char round = 1; round <= ROUNDS; round++) {
        char *buffer = malloc(SIZE);
        memset(buffer, rank ? 0 : round, SIZE);
        if (rank == 0) {
            MPI_Send(buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            puts(buffer[0] == round && !memcmp(buffer, buffer + 1, SIZE - 1) ? "intact" : "stale");
        }
        free(buffer);
    }
    return MPI_Finalize();
}
