// A DC motor on an H-bridge, with a potentiometer on its shaft. It goes with `cqctl init firmware`.
#include <Cqctl.h>

const int POTENTIOMETER_PIN = A0;
const int PWM_PIN = 9;
const int DIRECTION_PIN = 8;

const CqctlAction ACTIONS[] = {{"drive", 0}};  // -1 to 1; 0 is safe

void measure(CqctlLine &sample) { sample.field("position", analogRead(POTENTIOMETER_PIN) / 1023.0); }

void apply(const float *values) {
  float drive = constrain(values[0], -1, 1);
  digitalWrite(DIRECTION_PIN, drive < 0);
  analogWrite(PWM_PIN, 255 * fabs(drive));
}

Cqctl cqctl(Serial, ACTIONS, measure, apply);

void setup() {
  pinMode(PWM_PIN, OUTPUT);
  pinMode(DIRECTION_PIN, OUTPUT);
  Serial.begin(115200);
  cqctl.begin();
}

void loop() { cqctl.poll(); }
