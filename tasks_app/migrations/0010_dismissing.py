"""When a task was dismissed from what needs attention, and the notes that record it."""

from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tasks_app', '0009_pastes'),
    ]

    operations = [
        migrations.AddField(
            model_name='task',
            name='dismissed_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name='note',
            name='kind',
            field=models.CharField(choices=[('note', 'Note'), ('handed_over', 'Handed Over'), ('handled', 'Handled'), ('dismissed', 'Dismissed'), ('brought_back', 'Brought Back')], default='note', max_length=12),
        ),
        migrations.AddIndex(
            model_name='task',
            index=models.Index(condition=models.Q(('dismissed_at__isnull', False)), fields=['dismissed_at'], name='task_dismissed'),
        ),
    ]
