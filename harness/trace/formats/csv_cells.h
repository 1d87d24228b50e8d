/* Numbers in CSV cells. Each function leaves its result alone if the cell is empty. */
#ifndef ALLOCRIG_TRACE_FORMATS_CSV_CELLS_H
#define ALLOCRIG_TRACE_FORMATS_CSV_CELLS_H

#include "trace/formats/csv_table.h"

/* Sets the error "COLUMN 'cell' COMPLAINT", and is false. */
bool rig_cell_refuse(const rig_csv_row *row, unsigned column, const char *complaint,
                     GError **error);
/* Fails if the cell is empty. */
bool rig_cell_require(const rig_csv_row *row, unsigned column, GError **error);

/* Decimal, perhaps with thousands separators or a ".0", or hexadecimal after 0x. */
bool rig_cell_number(const rig_csv_row *row, unsigned column, uint64_t *number, GError **error);
bool rig_cell_signed(const rig_csv_row *row, unsigned column, int64_t *number, GError **error);
/* Hexadecimal, with or without 0x. "(nil)" is 0. */
bool rig_cell_hex(const rig_csv_row *row, unsigned column, uint64_t *number, GError **error);
/* A number, or a size with a unit. */
bool rig_cell_size(const rig_csv_row *row, unsigned column, uint64_t *bytes, GError **error);
/* A size that is a power of two. */
bool rig_cell_alignment(const rig_csv_row *row, unsigned column, uint64_t *bytes, GError **error);
/* A device's number, or "cpu" for -1. */
bool rig_cell_device(const rig_csv_row *row, unsigned column, int *device, GError **error);
/* Any text: a number stands for itself, and all else for its hash. */
void rig_cell_name(const rig_csv_row *row, unsigned column, uint64_t *name);

#endif
