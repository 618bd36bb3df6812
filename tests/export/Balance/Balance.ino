// Answers '?' with the self-test's failures, and 's' and two fields with the action and the µs that it took.
#include "policy.h"

cqctl_rig rig;

void setup() {
  Serial.begin(115200);
  cqctl_init(&rig);
  cqctl_arm(&rig);
}

void loop() {
  const int request = Serial.read();
  if (request == '?') Serial.println(cqctl_selftest());
  if (request != 's') return;
  double fields[CQCTL_TICK_FIELDS];  // four bytes each, here
  Serial.readBytes((char *)fields, sizeof fields);
  const unsigned long began = micros();
  cqctl_tick(&rig, fields);
  const unsigned long took = micros() - began;
  Serial.print(rig.action[0]);
  Serial.print(' ');
  Serial.println(took);
}
