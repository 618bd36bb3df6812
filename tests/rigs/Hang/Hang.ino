// A sketch with a bug: it hangs with its output on.
#include <Cqctl.h>

const CqctlAction ACTIONS[] = {{"drive", 0}};

void measure(CqctlLine &sample) { sample.field("position", 2000000001L); }

void apply(const float *values) {
  digitalWrite(9, values[0] != 0);
  while (values[0] != 0) delay(1);
}

Cqctl cqctl(Serial, ACTIONS, measure, apply);

void setup() {
  pinMode(9, OUTPUT);
  Serial.begin(115200);
  cqctl.begin();
}

void loop() { cqctl.poll(); }
