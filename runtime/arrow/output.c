#include "runtime/arrow/output.h"

#include <stdio.h>

enum {
    BUFFER_ALIGNMENT = 16, /* For decimals. */
    FORMAT_BYTES = 16,
};

/* Its block has a reference for each node. */
struct tree {
    struct block block;
    struct scratch scratch;
};

static struct tree *tree_new(struct payer payer)
{
    struct tree *tree = block_new(payer, sizeof *tree);
    if (tree)
        scratch_init(&tree->scratch, payer, NULL, 0);
    return tree;
}

static void tree_free(struct tree *tree)
{
    scratch_clear(&tree->scratch);
    block_free(&tree->block);
}

static void tree_release(struct tree *tree)
{
    if (block_drop(&tree->block))
        tree_free(tree);
}

/* Gives up the maker's reference. */
static keel_status tree_finish(struct tree *tree, keel_status status)
{
    (status == KEEL_OK ? tree_release : tree_free)(tree);
    return status;
}

static void *take_buffer(struct tree *tree, size_t size)
{
    char *bytes = scratch_take(&tree->scratch, size + BUFFER_ALIGNMENT);
    return bytes ? bytes + (0 - (uintptr_t)bytes) % BUFFER_ALIGNMENT : NULL;
}

static void *take_zeros(struct tree *tree, size_t size)
{
    void *bytes = take_buffer(tree, size);
    return bytes ? memset(bytes, 0, size) : NULL;
}

static size_t column_count(const struct arrow_layout *layouts, size_t layout_count)
{
    size_t count = 0;
    for (size_t i = 0; i < layout_count * PARTS; i++)
        count += layouts[i / PARTS].parts[i % PARTS].count;
    return count;
}

static void release_schema(struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (schema->children[i]->release)
            schema->children[i]->release(schema->children[i]);
    schema->release = NULL;
    tree_release(schema->private_data);
}

static keel_status schema_node(struct ArrowSchema *schema, struct tree *tree, const char *name,
                               const char *format, size_t children)
{
    *schema =
        (struct ArrowSchema){.format = scratch_copy_text(&tree->scratch, format),
                             .name = scratch_copy_text(&tree->scratch, name),
                             .n_children = (int64_t)children,
                             .children = take_buffer(tree, children * sizeof(struct ArrowSchema *)),
                             .release = release_schema,
                             .private_data = tree};
    struct ArrowSchema *nodes = take_buffer(tree, children * sizeof *nodes);
    if (!schema->format || !schema->name || !schema->children || !nodes)
        return KEEL_E_MEMORY;
    for (size_t i = 0; i < children; i++)
        schema->children[i] = &nodes[i];
    block_retain(&tree->block);
    return KEEL_OK;
}

static keel_status describe_column(struct ArrowSchema *schema, struct tree *tree,
                                   const struct arrow_column *column, unsigned words)
{
    if (words <= 1) {
        TRY(schema_node(schema, tree, column->name, column->type.format, 0));
        schema->flags = column->nulls ? ARROW_FLAG_NULLABLE : 0;
        return KEEL_OK;
    }
    char format[FORMAT_BYTES];
    (void)snprintf(format, sizeof format, "+w:%u", words);
    TRY(schema_node(schema, tree, column->name, format, 1));
    return schema_node(schema->children[0], tree, "item", column->type.format, 0);
}

static keel_status describe(struct ArrowSchema *schema, struct tree *tree,
                            const struct arrow_layout *layouts, size_t layout_count)
{
    TRY(schema_node(schema, tree, "", "+s", column_count(layouts, layout_count)));
    struct ArrowSchema **child = schema->children;
    for (size_t i = 0; i < layout_count * PARTS; i++) {
        const struct arrow_part *part = &layouts[i / PARTS].parts[i % PARTS];
        for (size_t c = 0; c < part->count; c++)
            TRY(describe_column(*child++, tree, &part->columns[c], part->words));
    }
    return KEEL_OK;
}

keel_status arrow_output_schema(struct ArrowSchema *schema, struct payer payer,
                                const struct arrow_layout *layouts, size_t layout_count)
{
    struct ArrowSchema made;
    struct tree *tree = tree_new(payer);
    TRY(tree ? tree_finish(tree, describe(&made, tree, layouts, layout_count)) : KEEL_E_MEMORY);
    *schema = made;
    return KEEL_OK;
}

static void release_array(struct ArrowArray *array)
{
    for (int64_t i = 0; i < array->n_children; i++)
        if (array->children[i]->release)
            array->children[i]->release(array->children[i]);
    array->release = NULL;
    tree_release(array->private_data);
}

static keel_status array_node(struct ArrowArray *array, struct tree *tree, size_t length,
                              size_t buffers, size_t children)
{
    *array =
        (struct ArrowArray){.length = (int64_t)length,
                            .n_buffers = (int64_t)buffers,
                            .n_children = (int64_t)children,
                            .buffers = take_zeros(tree, buffers * sizeof(void *)),
                            .children = take_buffer(tree, children * sizeof(struct ArrowArray *)),
                            .release = release_array,
                            .private_data = tree};
    struct ArrowArray *nodes = take_buffer(tree, children * sizeof *nodes);
    if (!array->buffers || !array->children || !nodes)
        return KEEL_E_MEMORY;
    for (size_t i = 0; i < children; i++)
        array->children[i] = &nodes[i];
    block_retain(&tree->block);
    return KEEL_OK;
}

/* A record batch being made, and the part whose turn it is. */
struct builder {
    struct tree *tree;
    struct scratch scratch;
    size_t count;
    struct ArrowArray **next;
    const struct arrow_part *part;
    const size_t *order;
};

static size_t source_row(const struct builder *builder, size_t row)
{
    return builder->order ? builder->order[row] : row;
}

static keel_status write_words(struct builder *builder, const uint64_t *values, size_t words)
{
    struct ArrowArray *array = *builder->next++;
    if (words > 1) {
        TRY(array_node(array, builder->tree, builder->count, 1, 1));
        array = array->children[0];
    }
    TRY(array_node(array, builder->tree, builder->count * words, 2, 0));
    uint64_t *out = take_buffer(builder->tree, builder->count * words * sizeof *out);
    if (!(array->buffers[1] = out))
        return KEEL_E_MEMORY;
    if (!builder->order)
        memcpy(out, values, builder->count * words * sizeof *out);
    for (size_t row = 0; builder->order && row < builder->count; row++)
        for (size_t word = 0; word < words; word++)
            *out++ = values[builder->order[row] * words + word];
    return KEEL_OK;
}

static void set_bit(unsigned char *bits, size_t index, bool value)
{
    bits[index / 8] |= (unsigned char)(value << index % 8);
}

static keel_status write_validity(struct ArrowArray *array, struct builder *builder,
                                  const keel_field *cells)
{
    unsigned char *bits = take_zeros(builder->tree, builder->count / 8 + 1);
    if (!(array->buffers[0] = bits))
        return KEEL_E_MEMORY;
    for (size_t row = 0; row < builder->count; row++) {
        bool null = cells[row * builder->part->count].kind & KEEL_FIELD_IS_NULL;
        set_bit(bits, row, !null);
        array->null_count += null;
    }
    return KEEL_OK;
}

static keel_status write_fixed(struct ArrowArray *array, struct builder *builder,
                               const struct arrow_column *column, const keel_field *cells)
{
    const struct arrow_type *type = &column->type;
    unsigned char *out =
        take_zeros(builder->tree, builder->count * type->width + builder->count / 8 + 1);
    if (!(array->buffers[1] = out))
        return KEEL_E_MEMORY;
    for (size_t row = 0; row < builder->count; row++) {
        const keel_field *cell = &cells[row * builder->part->count];
        if (cell->kind & KEEL_FIELD_IS_NULL)
            continue;
        const void *bytes = type->storage == ARROW_DECIMAL ? cell->bytes.data : &cell->u64;
        float narrow = 0;
        if (type->storage == ARROW_FIXED_BYTES) {
            TRY(arrow_check_bytes(column, cell->bytes, row));
            bytes = cell->bytes.data;
        } else if (type->storage == ARROW_FLOAT && type->width == sizeof narrow) {
            narrow = (float)cell->f64;
            bytes = &narrow;
        } else if (type->storage <= ARROW_SIGNED) {
            TRY(arrow_check_integer(column, cell->u64, type->storage == ARROW_SIGNED, row));
        }
        if (type->storage == ARROW_BITS)
            set_bit(out, row, cell->u64);
        else
            memcpy(out + row * type->width, bytes, type->width);
    }
    return KEEL_OK;
}

static keel_status write_offsets(struct ArrowArray *array, struct builder *builder,
                                 const struct arrow_column *column, const keel_field *cells)
{
    size_t stride = builder->part->count;
    size_t width = column->type.width;
    uint64_t total = 0;
    for (size_t row = 0; row < builder->count; row++)
        total += cells[row * stride].bytes.size;
    if (width == sizeof(int32_t) && total > INT32_MAX)
        return COLUMN_FAIL(KEEL_E_LIMIT, column,
                           "has more bytes than \"%s\" can hold; use the large format",
                           column->type.format);
    char *offsets = take_zeros(builder->tree, (builder->count + 1) * width);
    char *out = take_buffer(builder->tree, total);
    if (!(array->buffers[1] = offsets) || !(array->buffers[2] = out))
        return KEEL_E_MEMORY;
    for (uint64_t row = 0, end = 0; row < builder->count; row++) {
        keel_datum bytes = cells[row * stride].bytes;
        TRY(arrow_check_bytes(column, bytes, row));
        bytes_copy(out + end, bytes);
        end += bytes.size;
        memcpy(offsets + (row + 1) * width, &end, width);
    }
    return KEEL_OK;
}

static keel_status decode_row(keel_field *cells, struct builder *builder, keel_column stored,
                              size_t row)
{
    const struct arrow_part *part = builder->part;
    for (size_t i = 0; i < part->count; i++)
        cells[i] = arrow_empty_cell(&part->columns[i]);
    if (part->encoding == ENCODED_AS_BYTES) {
        cells->bytes = stored.bytes[row];
    } else if (part->encoding == ENCODED_AS_TUPLE) {
        keel_datum tuple = stored.bytes[row];
        void *buffer = scratch_take(&builder->scratch, tuple.size);
        if (!buffer)
            return KEEL_E_MEMORY;
        if (keel_decode_tuple(cells, part->count, buffer, tuple.size, tuple) != KEEL_OK)
            return COLUMN_FAIL(KEEL_E_ARGUMENT, part->columns,
                               "does not begin the stored tuples: %s", keel_error_message());
    } else if (cells->kind == KEEL_FIELD_F64) {
        cells->f64 = keel_decode_f64(stored.u64[row]);
    } else {
        cells->u64 = cells->kind == KEEL_FIELD_I64 ? (uint64_t)keel_decode_i64(stored.u64[row])
                                                   : stored.u64[row];
    }
    return KEEL_OK;
}

static keel_status write_part(struct builder *builder, keel_column stored)
{
    const struct arrow_part *part = builder->part;
    if (part->encoding == ENCODED_AS_WORDS)
        return write_words(builder, stored.u64 ? stored.u64 : (const uint64_t *)stored.i64,
                           part->words);
    if (part->encoding == ENCODED_AS_NUMBER && strcmp(part->columns->type.format, "L") == 0)
        return write_words(builder, stored.u64, 1);
    keel_field *cells =
        scratch_take(&builder->scratch, builder->count * part->count * sizeof *cells);
    if (!cells)
        return KEEL_E_MEMORY;
    for (size_t row = 0; row < builder->count; row++)
        TRY(decode_row(&cells[row * part->count], builder, stored, source_row(builder, row)));
    for (size_t i = 0; i < part->count; i++) {
        const struct arrow_column *column = &part->columns[i];
        bool has_offsets = column->type.storage == ARROW_OFFSETS;
        struct ArrowArray *array = *builder->next++;
        TRY(array_node(array, builder->tree, builder->count, has_offsets ? 3 : 2, 0));
        if (column->nulls)
            TRY(write_validity(array, builder, cells + i));
        TRY((has_offsets ? write_offsets : write_fixed)(array, builder, column, cells + i));
    }
    return KEEL_OK;
}

static keel_status build(struct ArrowArray *batch, struct builder *builder,
                         const struct arrow_layout *layouts, size_t layout_count,
                         const struct arrow_rows *rows)
{
    TRY(array_node(batch, builder->tree, builder->count, 1, column_count(layouts, layout_count)));
    builder->next = batch->children;
    for (size_t i = 0; i < layout_count; i++) {
        const keel_updates *updates = &rows[i].updates;
        const keel_column stored[PARTS] = {
            updates->keys, updates->vals, {.u64 = updates->times}, updates->diffs};
        builder->order = rows[i].order;
        for (size_t p = 0; p < PARTS; p++) {
            builder->part = &layouts[i].parts[p];
            if (builder->part->count != 0)
                TRY(write_part(builder, stored[p]));
        }
    }
    return KEEL_OK;
}

keel_status arrow_output_batch(struct ArrowArray *batch, struct payer payer,
                               const struct arrow_layout *layouts, size_t layout_count,
                               const struct arrow_rows *rows, size_t count)
{
    struct builder builder = {tree_new(payer), .count = count};
    if (!builder.tree)
        return KEEL_E_MEMORY;
    scratch_init(&builder.scratch, payer, NULL, 0);
    struct ArrowArray made;
    keel_status status = build(&made, &builder, layouts, layout_count, rows);
    scratch_clear(&builder.scratch);
    TRY(tree_finish(builder.tree, status));
    *batch = made;
    return KEEL_OK;
}
