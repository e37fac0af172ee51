/* Reads a digit that is drawn in a text file. It shows the C API: load, inspect, and run on memory of our own. */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/app.h>

enum { SIDE = 16, DIGITS = 10 };

static void check(tenon_app_error* error) {
  if (error != NULL) {
    fprintf(stderr, "read_digit: %s\n", tenon_app_error_message(error));
    tenon_app_error_free(error);
    exit(1);
  }
}

/* Each # is ink. */
static void read_drawing(const char* path, float pixels[SIDE][SIDE]) {
  FILE* file = fopen(path, "r");
  if (file == NULL) {
    perror(path);
    exit(1);
  }
  size_t row = 0;
  size_t column = 0;
  for (int mark = fgetc(file); mark != EOF; mark = fgetc(file)) {
    if (mark == '#' && (row >= SIDE || column >= SIDE)) {
      fprintf(stderr, "read_digit: %s is larger than 16 lines of 16 characters\n", path);
      exit(1);
    }
    if (mark == '#') {
      pixels[row][column] = 1;
    }
    row += mark == '\n';
    column = mark == '\n' ? 0 : column + 1;
  }
  fclose(file);
}

static void print_shape(const char* role, const tenon_app_info* info) {
  printf("%s %s: [", role, tenon_app_info_name(info));
  for (int64_t axis = 0; axis < tenon_app_info_rank(info); ++axis) {
    printf("%s%s", axis > 0 ? ", " : "", tenon_app_info_size_expression(info, (size_t)axis));
  }
  printf("]\n");
}

static tenon_app_program* load(const char* path) {
  tenon_app_config* config = NULL;
  tenon_app_runtime* runtime = NULL;
  tenon_app_program* program = NULL;
  check(tenon_app_config_new("threads = 1", NULL, &config));
  check(tenon_app_config_apply_environment(config));
  check(tenon_app_runtime_new(config, &runtime));
  check(tenon_app_program_load(runtime, path, NULL, &program));
  tenon_app_runtime_free(runtime);
  tenon_app_config_free(config);
  return program;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: read_digit MODEL DRAWING\n");
    return 2;
  }
  tenon_app_program* program = load(argv[1]);
  print_shape("input", tenon_app_program_input(program, 0));
  print_shape("output", tenon_app_program_output(program, 0));

  /* The runtime reads and writes these two arrays in place. */
  float pixels[SIDE][SIDE] = {{0}};
  float chances[DIGITS];
  read_drawing(argv[2], pixels);
  const int64_t input_shape[] = {1, 1, SIDE, SIDE};
  const int64_t output_shape[] = {1, DIGITS};
  tenon_app_value* input = NULL;
  tenon_app_value* output = NULL;
  check(tenon_app_tensor_borrow(TENON_APP_FLOAT32, input_shape, 4, pixels, sizeof pixels, NULL, NULL, &input));
  check(tenon_app_tensor_borrow(TENON_APP_FLOAT32, output_shape, 2, chances, sizeof chances, NULL, NULL, &output));
  const tenon_app_value* inputs[] = {input};
  check(tenon_app_program_run(program, NULL, inputs, 1, NULL, &output, 1, NULL));

  int digit = 0;
  for (int other = 1; other < DIGITS; ++other) {
    digit = chances[other] > chances[digit] ? other : digit;
  }
  printf("The digit is %d (%d%% sure).\n", digit, (int)(chances[digit] * 100));
  tenon_app_value_free(input);
  tenon_app_value_free(output);
  tenon_app_program_free(program);
  return 0;
}
